import numpy as np
import pytest

from qoil.pipeline.training.lessons import good_spans, lessons
from tests.helpers import made_up_episode

FPS = 2  # so the three steps before a takeover count as its cause


@pytest.mark.parametrize(
    ("outcome", "spans"),
    [
        ("success", [range(2), range(5, 8), range(11, 15)]),
        ("timeout", [range(5, 7), range(11, 12)]),
        ("discarded", []),
    ],
)
def test_takeovers_are_kept_and_the_steps_that_led_to_them_are_not(outcome, spans):
    assert good_spans(made_up_episode(15, outcome, takeover=(5, 6, 11)), FPS) == spans


def test_a_lesson_keeps_its_frames_beside_its_actions():
    episode = made_up_episode(15, takeover=(5, 6, 11))
    lesson = list(lessons(episode, FPS))[1]
    np.testing.assert_array_equal(lesson.action, episode.action[5:8])
    np.testing.assert_array_equal(lesson.state, episode.state[5:9])
    np.testing.assert_array_equal(
        [*lesson.frames["wrist.left"].images()], [*episode.frames["wrist.left"].images()][5:9]
    )
