from rtgp_server.workers.overload import OverloadTracker


def test_only_a_long_wait_with_a_queue_behind_it_selects_economy():
    tracker = OverloadTracker(2)
    assert not tracker.select_economy("a", wait_s=5, waiting_count=0, now=0)
    assert not tracker.select_economy("a", wait_s=0.01, waiting_count=9, now=0)
    assert tracker.select_economy("a", wait_s=0.2, waiting_count=1, now=0)


def test_sessions_stay_in_economy_while_workers_are_busy_and_then_leave_one_by_one():
    def list_economy_keys(now):
        return [key for key in "abc" if tracker.select_economy(key, 0, 0, now)]

    tracker = OverloadTracker(2)
    for step in range(100):
        tracker.record_job(0.12, now=step / 10)  # a utilization of 0.6
    for key in "abc":
        tracker.select_economy(key, 1, 1, now=10)
    assert [list_economy_keys(now) for now in (10, 20, 20.5, 21, 22)] == [[*"abc"], [*"bc"], [*"bc"], ["c"], []]
