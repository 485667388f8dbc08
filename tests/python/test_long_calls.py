import os
import signal
import sys
import threading
import types

import pytest

import qoscast

# Hours of work, unless it is stopped.
ENDLESS = {"epochs": 100_000, "patience": 100_000}


def interrupt_when(started):
    # A shell starts background jobs with Ctrl-C ignored, and the fit would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def wait_and_send():
        started.wait()
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=wait_and_send, daemon=True).start()


def test_another_thread_runs_during_a_fit_and_ctrl_c_stops_it(probes):
    started = threading.Event()
    interrupt_when(started)
    with pytest.raises(KeyboardInterrupt):
        qoscast.fit(probes, "pdsnet", settings=ENDLESS, progress=lambda *_: started.set())


def test_a_notebook_shows_a_bar(probes, monkeypatch):
    written, started = [], threading.Event()
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    screen = types.SimpleNamespace(write=written.append, flush=started.set)
    monkeypatch.setattr(sys, "stderr", screen)
    interrupt_when(started)
    with pytest.raises(KeyboardInterrupt):
        qoscast.fit(probes, "pdsnet", settings=ENDLESS)
    assert "░" in written[0] and "".join(written).endswith(" \r")
