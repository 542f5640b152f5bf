from agent_harness_platform.profile import Profile
from agent_harness_platform.secrets import Secrets
from agent_harness_platform.services import ServiceRegistry

TOKENS = {"wiki-token": "dummy-wiki-0123456789", "webhook-token": "dummy-webhook-0123456789"}


class Vault(dict):
    def get(self, name, key):
        return super().get(name)


def registry_for(allowed, tokens=TOKENS, **settings):
    profile = Profile(name="tester", model="none", allowed_services=allowed, **settings)
    return ServiceRegistry(profile, Secrets(Vault(tokens)))


def call(registry, name, key="key-1", **args):
    return registry.call(name, args, run_id="run-1", idempotency_key=key)
