"""A Pong player that knows where the ball will land."""

from fly_gym.envs.pong.game import LEFT, PADDLE_SPEED, RIGHT, STAY, Game, fold


def teach(game: Game) -> int:
    """Go to where the ball will land; while it flies away, wait in the middle."""
    target = fold(game.ball_x + game.slope * game.ball_y)[0] if game.speed_y < 0 else 0.5
    gap = target - game.paddle_x
    return STAY if abs(gap) <= 0.6 * PADDLE_SPEED else RIGHT if gap > 0 else LEFT
