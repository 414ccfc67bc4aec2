"""The backend relies on no route that the official SDK has not vouched for. This runs last."""


def test_the_sdk_used_every_route_that_the_backend_used(provider, stand_in, create, sdk_routes):
    with create() as box:
        assert box.run(["true"]).ok
    used = set(stand_in.record)
    assert provider.create_route in used
    assert used - sdk_routes - set(provider.routes_without_sdk) == set()


def test_no_exception_is_a_route_that_the_sdk_used(provider, sdk_routes):
    assert sdk_routes & set(provider.routes_without_sdk) == set()
