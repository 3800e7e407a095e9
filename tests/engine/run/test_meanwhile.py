import time
from threading import Event

from engine.run.meanwhile import meanwhile
from engine.run.observer import Observer, StepListener

LISTENER = StepListener(Observer(), "build", "step")


def test_chores_wait_for_a_pin_that_waits_and_are_done_once():
    done, started = [], Event()
    chores = iter([started.set, lambda: time.sleep(0.05), lambda: done.append(1)])
    with meanwhile(chores, LISTENER) as listener:
        listener.warn("no server is asked")
    assert not started.is_set()
    for _ in range(2):
        with meanwhile(chores, LISTENER) as listener:
            listener.progress("asking", None, None, "")
            assert started.wait(10)
        assert done == [1]


def test_a_chore_that_fails_stops_neither_the_pin_nor_the_next_chore():
    done = []
    with meanwhile(iter([lambda: 1 / 0, lambda: done.append(1)]), LISTENER) as listener:
        listener.progress("asking", None, None, "")
    assert done == [1]
