"""FlyDrone-v0."""

from fly_gym.envs.drone.world import DroneWorld

__all__ = ["DroneWorld"]
