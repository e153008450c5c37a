"""Swaps are fair: one kind, about one length, another recording."""

from hypothesis import given
from hypothesis import strategies as st

from mixlab.running.dealing import Entry, deal, swap_partners

entries = st.lists(
    st.builds(Entry, st.sampled_from("xy"), st.sampled_from("abcdefgh"), st.sampled_from([1.0, 1.05, 2.0, 2.1, 30.0])),
    min_size=1,
    max_size=40,
)


@given(entries, st.integers(2, 6), st.integers(0, 9))
def test_blocks_are_fair_and_share_no_recording(entries, size, seed):
    positions, recordings = [], []
    for block in deal(entries, size, seed):
        columns = [{entries[position].recording for position in column} for column in block.T]
        assert all(len(column) == 1 for column in columns) and len(columns) >= 2
        recordings += [name for (name,) in columns]
        positions += block.ravel().tolist()
        for row in block:
            seconds = [entries[position].seconds for position in row]
            assert len({entries[position].kind for position in row}) == 1 and min(seconds) >= 0.9 * max(seconds)
    assert len(set(recordings)) == len(recordings) and len(set(positions)) == len(positions)


@given(entries, st.integers(0, 9))
def test_a_partner_is_never_of_the_same_recording(entries, seed):
    is_alone = len({entry.recording for entry in entries}) == 1
    for entry, partner in zip(entries, swap_partners(entries, seed), strict=True):
        assert partner is None if is_alone else entries[partner].recording != entry.recording


def test_clips_of_one_length_are_all_dealt_and_the_seed_decides_how():
    alike = [Entry("x", f"r{number}", 10.0) for number in range(50)]
    assert sorted(position for block in deal(alike, 6, 0) for position in block.ravel()) == list(range(50))
    assert swap_partners(alike, 0) == swap_partners(alike, 0) != swap_partners(alike, 1)
