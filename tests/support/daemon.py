"""A nodeledger service as a process of its own, to be killed, paused and stopped."""

import signal
import subprocess
import tempfile

from tests.support.kafka import eventually


class Daemon:
    def __init__(self, argv, **options):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(argv, stdout=self._log, stderr=self._log, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()
            self.process.wait()
            self._log.close()

    @property
    def said(self):
        with open(self._log.name) as log:  # noqa: PTH123
            return log.read()

    def wait_for(self, words, times=1):
        def told():
            assert self.process.poll() is None, self.said
            return self.said.count(words) >= times

        eventually(told)
        return self

    def signal(self, number):
        self.process.send_signal(number)

    def stop(self):
        """Its exit status after SIGTERM. The limit only keeps a failure from hanging."""
        self.signal(signal.SIGCONT)
        self.signal(signal.SIGTERM)
        return self.process.wait(30)
