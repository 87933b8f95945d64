from dataclasses import replace

import numpy as np
import pytest

from qoil.pipeline.control.recorder import Recorder
from qoil.pipeline.episode import EpisodeStore
from qoil.pipeline.episode.frames import Footage, bytes_per_step, encode_still
from qoil.pipeline.interfaces import Decision, Observation, Proposal
from tests.helpers import made_up_episode


def stripes(size, number):
    """Its number, in binary."""
    bits = np.uint8(255 * (number >> np.arange(size[1]) * 8 // size[1] & 1))
    return np.tile(bits[None, :, None], (size[0], 1, 3))


def number_on(image):
    return int((image[5, image.shape[1] // 16 :: image.shape[1] // 8, 0][:8] > 127) @ (1 << np.arange(8)))


@pytest.mark.parametrize("size", [(64, 64), (240, 320), (241, 321)])
def test_every_frame_comes_back_in_its_place(tmp_path, size):
    store = EpisodeStore(tmp_path)
    store.write(0, replace(made_up_episode(59), frames={"top": Footage.of(stripes(size, n) for n in range(60))}))
    images = list(store.read(0).frames["top"].images())
    assert [*map(number_on, images)] == [*range(60)] and images[0].shape == (*size, 3)


def test_pure_noise_stays_under_the_cap_on_size():
    random = np.random.default_rng(0)
    footage = Footage.of(random.integers(256, size=(240, 320, 3), dtype=np.uint8) for _ in range(90))
    assert sum(map(len, footage)) < 1.4 * 90 * bytes_per_step([(240, 320)])


def test_the_first_releases_large_frames_are_still_read():
    assert number_on(next(Footage([encode_still(stripes((240, 320), 77))]).images())) == 77


@pytest.mark.parametrize("calls", range(8))
def test_wherever_a_fault_strikes_the_steps_whose_result_was_seen_are_kept(calls):
    recorder, zero = Recorder(), np.zeros(1, np.float32)
    decision, proposal = Decision(np.zeros(1, bool), zero), Proposal(zero, zero[None])
    for call in range(calls):
        if call % 2:
            recorder.act(decision, proposal, zero)
        else:
            recorder.observe(
                call, Observation(zero, {"top": stripes((240, 320), call)}, zero, zero), decision, proposal
            )
    episode, steps = recorder.salvage(), (calls - 1) // 2
    assert (episode is None) == (steps < 1)
    if episode:
        assert (len(episode), len(episode.state), episode.outcome) == (steps, steps + 1, "interrupted")
        assert [*map(number_on, episode.frames["top"].images())] == [*range(0, 2 * steps + 1, 2)]
