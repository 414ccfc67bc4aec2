"""The real daemon, pointed at a stand-in."""

from real_daemon import Daemon, eventually
from sandboxd import v1

UNRESTRICTED = v1.NetworkPolicy(mode=v1.NETWORK_MODE_UNRESTRICTED)


class ProviderDaemon(Daemon):
    """A daemon whose only backend is the provider's. `config` follows that backend's table."""

    def __init__(self, provider, stand_in, config=""):
        super().__init__(
            f'default_backend = "{provider.name}"\n[backends.linux]\nenabled = false\n'
            f"{provider.table(stand_in)}{config}"
        )
        self.name = provider.name

    def start(self):
        super().start()
        eventually(lambda: self.backend().available)

    def backend(self):
        with self.client() as client:
            return next(each for each in client.backends() if each.name == self.name)
