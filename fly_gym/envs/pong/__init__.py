"""FlyPong-v0."""

from fly_gym.envs.pong.world import PongWorld

__all__ = ["PongWorld"]
