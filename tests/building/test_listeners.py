from tfbackend.building.listeners import Listener, Listeners


class Counting(Listener):
    lines = 0

    def on_line(self, line):
        self.lines += 1

    def status(self):
        return [f"{self.lines} lines"]


class Faulty(Counting):
    def on_line(self, line):
        raise KeyError(line)


def test_a_listener_that_raises_is_logged_and_dropped_and_the_others_go_on(tmp_path):
    listeners = Listeners([Faulty(), Counting()], tmp_path)
    for _ in range(2):
        listeners.notify(lambda listener: listener.on_line("odd"))
    assert listeners.status() == "2 lines"
    assert "KeyError: 'odd'" in (tmp_path / "Faulty.traceback").read_text()
