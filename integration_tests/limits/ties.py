"""The rows whose bounds other tests reach, often after making them small.

Each has those tests, as FILE:NAME. Unless it has a key, it also has the places that set its values, as
FILE:NAMES. Among those names, @PATTERN is a regular expression, which may capture a value itself.

A row that also has a case is one that takes seconds. Its case runs only with SANDBOXD_TEST_SLOW set.
"""

APPROVALS = "daemon/policy/approvals_test.cc:"
AUDIT = "daemon/audit/audit_trail_test.cc:"
CASES = "integration_tests/limits/cases/"
CONTRACT = "integration_tests/contract/"
GATEWAY = "daemon/egress/gateway_test.cc:"
PLUGIN_REPLY = "integration_tests/plugin/test_faults.py:test_a_reply_is_bounded"
PORTS = "integration_tests/ports/connect_test.cc:AreBoundedAndRecorded"
PREVIEWS = "integration_tests/ports/preview_test.cc:AreBoundedAndPaged"
PROVIDER = "integration_tests/fuzz/provider_bounds_test.cc:"
PYTHON = "clients/python/tests/core/"
FRAMEWORKS = "clients/python/tests/frameworks/"
INTEGRATIONS = "clients/python/src/sandboxd/integrations/"
SCENARIOS = "integration_tests/scenarios/"
THREE_SCOPES = "per_sandbox per_tenant in_all"

TIES = {
    "Records of ended sandboxes": (
        CASES + "sandboxes.py:Records.of.ended",
        "daemon/lifecycle/lease_keeper.h:kMaxEndedRecords",
    ),
    "Entries of a layer": (
        CASES + "storage.py:Entries.of.a.layer",
        "backends/images/layer_tar.cc:kMaxLayerEntries",
    ),
    "Tenants": (CASES + "calls.py:Tenants", "daemon/auth/tenants.h:kMaxTenants"),
    "Its recorded calls": (
        CASES + "calls.py:Its.recorded.calls",
        "backends/fake/call_log.cc:kMaxCalls",
    ),
    "Commands in the background whose end the trail waits for": (
        CASES + "calls.py:Commands.in.the.background",
        "daemon/service/exec_trail.cc:kMaxWatched",
    ),
    "An error's message": (
        "daemon/service/grpc_status_test.cc:ALongMessageLosesItsMiddle",
        "daemon/service/grpc_status.cc:kMaxMessageBytes",
    ),
    "Calls in flight, streams included": (
        SCENARIOS + "startup_test.cc:TheBoundOnCallsRefusesTheNextAndRecovers",
    ),
    "Responses that a tenant's clients have yet to read": (
        (
            "integration_tests/strength/test_unread_responses.py:"
            "test_a_client_that_never_reads_holds_up_only_its_tenants_large_responses"
        ),
    ),
    "Sandboxes that have not ended": (
        SCENARIOS + "startup_test.cc:TheBoundOnSandboxesHoldsUnderParallelCreates",
    ),
    "Sandboxes that one backend is making": (
        "integration_tests/plugin/test_faults.py:test_hung_creates_use_up_only_their_own_backends_limit",
    ),
    "Request ids of creates that are remembered for an hour": (
        "daemon/store/store_test.cc:KeepsOnlyTheNewestRequestIds",
        "daemon/store/records.h:kMaxRequests",
    ),
    "Events that are kept": (
        "daemon/store/store_test.cc:KeepsTheNewestEventsAndNumbersThemOn",
        "daemon/store/records.h:kMaxEvents",
    ),
    "Finished commands that a sandbox remembers": (
        "backends/fake/scripts_test.cc:ForgetsTheOldestFinishedCommand",
        "daemon/core/exec_values.h:kMaxFinishedCommands",
    ),
    "The size of a file or a tree, and their entries": (
        f"{CONTRACT}big_test.cc:ABigFileRoundTrips {CONTRACT}big_test.cc:ManyEntriesAreListed",
    ),
    "Archives being unpacked, and as many for manifests": (
        "daemon/service/tar_test.cc:ThreadsAreBoundedAndAnAbandonedReaderGivesItsBack",
        "daemon/service/tar_reader.h:free",
    ),
    "Pulled images of all tenants": (
        "integration_tests/operations/test_state.py:test_the_least_recently_used_pulled_images_make_room",
    ),
    "Snapshots under way on one backend, for a tenant among several": (
        (
            "integration_tests/strength/test_overload.py:"
            "test_a_flood_of_snapshots_leaves_a_copier_for_another_tenant"
        ),
        "daemon/lifecycle/sandbox_manager.cc:kSnapshotsAtOnce",
    ),
    "Layers of snapshots of snapshots, on `linux` or `gvisor`": (
        CONTRACT + "workspace_test.cc:ALongChainOfSnapshotsKeepsEachChange",
        "backends/linux/layer_maker.cc:kMaxSnapshotLayers",
    ),
    "Images and snapshots of a tenant together": (
        "integration_tests/workspaces/daemon_test.cc:HoldForSnapshotsAndPauses",
    ),
    "A snapshot on `cloudflare`": (
        (
            "integration_tests/providers/cloudflare/test_kept.py:"
            "test_a_snapshot_that_fails_leaves_no_file_and_harms_no_sandbox"
        ),
    ),
    "The least free space under the state folder": (
        SCENARIOS + "containment_test.cc:TheSandboxThatFillsTheHostsDiskEnds",
    ),
    "Ports that programs reach without the proxy variables": (
        "backends/guest/client/guest_network_test.cc:ListenersAreBoundedAndServeTheNamesUsedLast",
        "daemon/core/network.h:kMaxCaughtPorts",
    ),
    "Hosts that a provider's own firewall lets through": (
        "daemon/egress/rules/rule_set_test.cc:AreNoneIfThereAreTooMany",
        "daemon/egress/rules/direct_hosts.cc:kMaxDirectHosts",
    ),
    "Outbound connections of all sandboxes": (
        GATEWAY + "ConnectionsAreBoundedInAllEvenIfTheySayNothing",
    ),
    "Outbound connections of one sandbox": (
        GATEWAY + "ConnectionsAreBoundedForOneSandbox",
    ),
    "Outbound connections that wait in a sandbox": (
        "backends/guest/client/guest_connection_test.cc:OpenAndWaitingConnectionsAreBounded",
        "backends/guest/program/network_calls.cc:kMaxWaitingConnections",
    ),
    "Names that a sandbox has looked up": (
        "backends/guest/program/name_table_test.cc:TheNameUsedLongestAgoMakesRoom",
        "backends/guest/program/network_calls.cc:kMaxNames",
    ),
    "Lookups at once, in all and for one sandbox": (
        (
            "daemon/egress/dial/dialer_test.cc:ALookupWaitsOnceAllThreadsAreTaken "
            "daemon/egress/dial/dialer_test.cc:OneSandboxCannotTakeAllLookupsNotEvenByGivingUp"
        ),
        "daemon/egress/dial/resolver.h:kThreads kThreadsPerAsker",
    ),
    "A client's TLS hello, with the heads of its records": (
        "daemon/egress/tls/tls_test.cc:AHelloIsBounded",
        "daemon/egress/tls/client_hello.cc:kMaxHelloBytes",
    ),
    "Addresses of a name that are checked, and that are tried": (
        "daemon/egress/dial/dialer_test.cc:ChecksAndTriesOnlyTheFirstAddresses",
        "daemon/egress/dial/dialer.cc:kMaxAddresses kMaxEndpoints",
    ),
    "The head of an upstream proxy's reply, and interim replies before it": (
        "daemon/egress/dial/dialer_test.cc:BoundsAndChecksTheReplyOfTheUpstreamProxy",
        "daemon/egress/dial/upstream_tunnel.cc:kMaxHeadBytes kMaxInterimReplies",
    ),
    "Connections of a sandbox that are being told of either bound": (
        GATEWAY + "ConnectionsAreBoundedInAllEvenIfTheySayNothing",
        "daemon/egress/sandbox_gateway.cc:kMaxTurnedAway",
    ),
    "Refusal events of one sandbox at once": (
        GATEWAY + "AFloodOfRefusalsMakesFewEventsThatAddUp",
        "daemon/egress/refusal_events.h:kBurst",
    ),
    "Connections into all sandboxes": (PORTS,),
    "Connections into one sandbox": (PORTS,),
    "Previews of all sandboxes": (PREVIEWS,),
    "Previews of one sandbox": (PREVIEWS,),
    "Secrets that a tenant puts through the API": (
        "daemon/secrets/secret_store_test.cc:TheLimitHoldsUnderParallelPuts",
        "daemon/secrets/secret_store.h:kMaxSecretsPerTenant",
    ),
    "Searching one command for all patterns": (
        "daemon/policy/matching_test.cc:WhatIsTooMuchToExamineMayMatchAnything",
        "daemon/policy/command_line.cc:kMaxWork",
    ),
    "An upload that is held for an approver": (
        "integration_tests/policy/write_test.cc:WhatIsTooLargeToHoldIsRefusedByNameOrCheckedAsItComes",
    ),
    "Pending approvals of a sandbox, a tenant and the daemon": (
        APPROVALS + "WhatIsPendingIsBounded",
        f"daemon/policy/approvals.h:@Limits.pending {THREE_SCOPES}",
    ),
    "The details of one approval": (
        APPROVALS + "WhatIsPendingIsBounded",
        "daemon/policy/approvals.h:bytes_of_one",
    ),
    "Pending details of a sandbox, a tenant and the daemon": (
        APPROVALS + "PendingDetailsAreBoundedInEachScope",
        f"daemon/policy/approvals.h:@Limits.pending_bytes {THREE_SCOPES}",
    ),
    "Remembered approvals of a sandbox, a tenant and the daemon": (
        APPROVALS + "WhatIsRememberedIsBoundedInEachScope",
        f"daemon/policy/approvals.h:@Limits.remembered {THREE_SCOPES}",
    ),
    "Settled approvals that stay listed, and their details": (
        f"{APPROVALS}SettledOnesAreKeptWithinACountAndATime {APPROVALS}SettledOnesAreKeptWithinASize",
        "daemon/policy/approval_board.h:settled settled_bytes",
    ),
    "Tokens of a tenant, and as many limited ones": (
        "daemon/auth/callers_test.cc:TokensAreBoundedAndLimitedOnesCountApart",
        "daemon/auth/tokens.h:kMaxPerTenant",
    ),
    "Records a second of one caller's other refusals": (
        AUDIT + "AFloodOfRefusalsIsCountedAndCrowdsNobodyOut",
    ),
    "A file of the audit trail": (AUDIT + "KeepsTheNewestFilesAndStaysIntact",),
    "Files of the audit trail": (AUDIT + "KeepsTheNewestFilesAndStaysIntact",),
    "Audit records that wait for a full disk": (
        AUDIT + "WhatWaitsIsBoundedAndRefusalsLeaveRoomInIt",
        "daemon/audit/chained_trail.cc:kMaxWaitingBytes",
    ),
    "A line of an agent's events": (
        "daemon/agents/agents_test.cc:OfTheWrongShapeAreCountedOrPassedOver",
        "daemon/agents/transcript.h:kMaxEventLineBytes",
    ),
    "Events that one such line stands for": (
        "daemon/agents/agents_test.cc:OfOneLineAreBoundedAndKeepTheFirstAndTheLast",
        "daemon/agents/transcript.cc:kMaxEventsOfLine",
    ),
    "Lines of the log that wait for stderr": (
        "daemon/telemetry/log_test.cc:AStalledStderrHoldsNobodyUp",
        "daemon/telemetry/log.cc:kQueuedLines",
    ),
    "Spans beneath one call": (
        "integration_tests/operations/test_traces.py:test_one_call_has_a_bounded_number_of_spans",
        "daemon/telemetry/span.cc:kMaxStepsPerCall",
    ),
    "Spans that wait for the collector": (
        "integration_tests/operations/test_traces.py:test_nothing_waits_for_a_collector_that_never_answers",
    ),
    "A reply of an engine or a provider that is read whole": (
        "backends/http/client_test.cc:BoundsEveryReplyAndEveryWait",
        "backends/http/messages.h:max_reply_bytes",
    ),
    "Nesting of its JSON": (
        "backends/kubernetes/pod_state_test.cc:AReplyThatNestsTooDeepIsNoJson",
        "backends/json/json.cc:kMaxDepth",
    ),
    "An event in a provider's stream, with the end of each line": (
        PROVIDER + "OfAServerEvent",
        "backends/hosted/pipes.cc:kMaxEventBytes",
    ),
    "An event of a command on E2B": (
        PROVIDER + "OfAnEnvelope",
        "backends/e2b/envd.cc:kMaxEnvelopeBytes",
    ),
    "What a provider's shell prints before the guest starts": (
        PROVIDER + "OfWhatAShellSaysFirst",
        "backends/hosted/link_mark.cc:kMaxPreambleBytes",
    ),
    "Pages of a provider's list of sandboxes": (
        PROVIDER + "OfTheListOfSandboxes",
        "backends/hosted/inventory.cc:kMaxPages",
    ),
    "Pages of Runloop's policies, or of a sandbox's snapshots on Vercel": (
        PROVIDER + "OfTheListOfPolicies "
        "integration_tests/providers/vercel/test_vercel.py:test_the_pages_of_snapshots_are_bounded",
        "backends/runloop/policies.cc:kMaxPolicyPages",
        "backends/vercel/sessions.cc:kMaxSnapshotPages",
    ),
    "A frame of a Docker engine's stream": (
        "backends/docker/stdio_stream_test.cc:EndsAtAFrameThatIsTooLarge",
        "backends/docker/stdio_stream.cc:kMaxFrameBytes",
    ),
    "A frame from a guest": (
        "backends/guest/client/guest_sandbox_test.cc:MalformedFramesAndForgedReasonsEndTheSandbox",
        "backends/guest/protocol/multiplexer.h:kMaxFrameBytesToDaemon",
    ),
    "A Kubernetes token file": (
        "integration_tests/engines/kubernetes/api_test.cc:ATokenFileIsBounded",
        "backends/kubernetes/api_server.cc:kMaxTokenFileBytes",
    ),
    "A plug-in's reply": (
        PLUGIN_REPLY,
        "backends/plugin/plugin_client.cc:kMaxReplyBytes",
    ),
    "Problems that a plug-in describes": (
        PLUGIN_REPLY,
        "backends/plugin/plugin_replies.cc:kMaxProblems",
    ),
    "Sandboxes that a plug-in lists": (
        PLUGIN_REPLY,
        "backends/plugin/plugin_replies.cc:kMaxIds",
    ),
    "An id, a user or a folder in a plug-in's reply to a create": (
        "integration_tests/plugin/test_faults.py:test_a_native_id_is_bounded",
        "backends/plugin/plugin_replies.cc:kMaxBytes",
    ),
    "Lines a second that a plug-in logs": (
        "integration_tests/plugin/test_process.py:test_the_first_line_past_the_rate_is_dropped",
        "backends/plugin/plugin_process.cc:kLinesPerSecond",
    ),
    "Memory of the `fake` backend": (
        "backends/fake/fake_service_test.cc:MemoryIsBoundedAndComesBack",
    ),
    "Its scripts, and as many faults, for a sandbox or for all": (
        "backends/fake/fake_service_test.cc:RulesAreBounded",
        "backends/fake/rules.h:kMaxRules",
    ),
    "Output that `run` keeps in Python and C++": (
        PYTHON + "test_run.py:test_the_default_bound_is_64_mib "
        "integration_tests/cli/client_test.cc:RunCountsWhatIsBeyondItsBound",
        "clients/cpp/sandbox.h:max_output_bytes",
        "clients/python/src/sandboxd/_arguments.py:MAX_OUTPUT_BYTES",
    ),
    "Output of each stream that `run` keeps by default in TypeScript and Go": (
        (
            "clients/typescript/test/commands.test.js:maxOutputBytes.is.counted "
            "clients/go/command_test.go:TestOutputBeyondTheLimitIsCounted"
        ),
        "clients/typescript/src/bytes.ts:MAX_GATHERED_BYTES",
        r"clients/go/command.go:@maxGatheredBytes\s+=\s([^\n]+)",
    ),
    "A file that Python reads whole, unless `max_bytes` says more": (
        PYTHON + "test_files.py:test_read_is_bounded",
        "clients/python/src/sandboxd/_async/files.py:_MAX_READ_BYTES",
    ),
    "A tree that Python downloads, unless `max_bytes` and `max_entries` say more": (
        PYTHON + "test_hostile_trees.py:test_size_and_count_are_bounded",
        "clients/python/src/sandboxd/_async/files.py:_MAX_DOWNLOAD_BYTES _MAX_DOWNLOAD_ENTRIES",
    ),
    "A config file of the Inspect provider": (
        FRAMEWORKS + "inspect_ai/test_config.py:larger.than.4.MiB",
        INTEGRATIONS + "inspect_ai/_config.py:_MAX_FILE_BYTES",
    ),
    "Output that the Deep Agents backend keeps of a command": (
        FRAMEWORKS + "deepagents/test_backend.py:test_output_is_bounded",
        INTEGRATIONS + "deepagents/_primitives.py:_MAX_OUTPUT_BYTES",
    ),
    "Entries of a workspace that the OpenAI Agents client saves or restores": (
        FRAMEWORKS
        + "openai_agents/test_resuming.py:test_the_entries_of_an_archive_are_bounded",
        INTEGRATIONS + "openai_agents/_archives.py:_MAX_ENTRIES",
    ),
    "Entries in a page, and pages, that it lists of a directory": (
        "integration_tests/mcp/test_tools.py:test_a_listing_is_bounded",
        "clients/cli/mcp/file_tools.cc:kEntriesPerPage kMaxPages",
    ),
    "MCP calls at once": (
        "integration_tests/mcp/test_protocol.py:test_runs_calls_at_once_up_to_a_bound",
        "clients/cli/mcp/running_calls.h:kLimit",
    ),
    "The size and the number of the images in an MCP result": (
        "integration_tests/mcp/test_tools.py:test_counts_the_images_that_it_cannot_show",
        "clients/cli/mcp/tool_result.h:kMaxImageBytes kMaxImages",
    ),
}
