"""TwoCamNav-v0."""

from fly_gym.envs.nav.world import NavWorld

__all__ = ["NavWorld"]
