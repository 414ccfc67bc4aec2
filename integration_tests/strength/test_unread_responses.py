import grpc
from bare_api import reason_of
from neighbours import neighbours, refusal_of
from real_daemon import eventually
from sandboxd import v1

# More than the guest and every window on the way keep together.
LINES = 2_000_000
LARGE = ["head", "-c", "100000", "/dev/zero"]


def all_output(api, box, stream):
    """Reads as a client would, which attaches again after a refusal."""
    output, job = bytearray(), next(stream).event.started.id
    while True:
        try:
            for response in stream:
                assert response.event.output.dropped_bytes == 0
                output += response.event.output.data
            return output
        except grpc.RpcError as error:
            assert reason_of(error) == "LIMIT_REACHED"
        request = v1.AttachRequest(
            sandbox_id=box, exec_id=job, stdout_offset=len(output)
        )
        stream = api.stream(request)


def test_a_client_that_never_reads_holds_up_only_its_tenants_large_responses():
    with neighbours('limits.unread = "1MiB"') as both:
        api, box = both.troubled.api, both.troubled.box.id
        deaf = both.connect(both.troubled.token)
        counting = v1.StartRequest(
            sandbox_id=box, command={"argv": ["seq", str(LINES)]}
        )
        streams = []

        def refused_throughout():
            assert len(streams) < 200
            streams.append(deaf.stream(counting))
            if not refusal_of(lambda: api.run(box, argv=LARGE)):
                return ""
            both.other.expect_served()
            both.troubled.expect_work_kept()
            return refusal_of(lambda: api.run(box, argv=LARGE))

        refusal = eventually(refused_throughout)
        assert refusal.startswith("LIMIT_REACHED") and "limits.unread" in refusal

        for stream in streams[1:]:
            stream.cancel()
        expected = "".join(f"{line}\n" for line in range(1, LINES + 1)).encode()
        assert all_output(deaf, box, streams[0]) == expected
        eventually(lambda: not refusal_of(lambda: api.run(box, argv=LARGE)))
        both.other.expect_served()


def test_its_sandbox_can_be_deleted_and_the_daemon_stopped():
    with neighbours() as both:
        api, box = both.troubled.api, both.troubled.box.id
        deaf = both.connect(both.troubled.token)
        streams = [
            deaf.stream(v1.StartRequest(sandbox_id=box, command={"argv": ["yes"]}))
            for _ in range(2)
        ]
        for stream in streams:
            next(stream), next(stream)
        both.troubled.expect_served()
        api.delete(box)
        assert refusal_of(lambda: list(streams[0])).startswith("SANDBOX_ENDED")
        both.daemon.process.terminate()
        assert both.daemon.process.wait() == 0
