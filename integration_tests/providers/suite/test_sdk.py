"""The stand-in satisfies the provider's own SDK."""


def test_the_official_sdk_passes(provider, sdk_routes):
    assert {provider.create_route, provider.list_route} - {None} <= sdk_routes
