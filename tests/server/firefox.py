"""A minimal WebDriver BiDi client for a stock Firefox, which Playwright cannot drive."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
_PREFERENCES = {
    "media.navigator.streams.fake": True,  # A fake microphone that plays a tone.
    "media.navigator.permission.disabled": True,
    # Fewer processes and frames save CPU time.
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.ipc.processCount": 1,
    "browser.newtab.preload": False,
    "extensions.webextensions.remote": False,
    "network.process.enabled": False,
    "layout.frame_rate": 2,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Tab:
    def __init__(self, socket):
        self._socket, self._ids = socket, count()
        self._call("session.new", capabilities={"alwaysMatch": {"acceptInsecureCerts": True}})
        self._context = self._call("browsingContext.getTree")["contexts"][0]["context"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        target = {"context": self._context}
        response = self._call(
            "script.evaluate", expression=expression, target=target, awaitPromise=True, userActivation=True
        )
        assert response["type"] == "success", response
        return response["result"]

    def wait_until(self, selector, condition):
        """Wait until the JavaScript `condition` holds for the `element` that `selector` finds."""
        deadline = time.monotonic() + 60
        check = f"((element) => Boolean(element && ({condition})))(document.querySelector({selector!r}))"
        while not self.evaluate(check)["value"]:
            assert time.monotonic() < deadline, (selector, condition, self.evaluate("document.body.innerText"))
            time.sleep(0.1)

    def click(self, selector):
        self.wait_until(selector, "element.offsetParent && !element.disabled")
        self.evaluate(f"document.querySelector({selector!r}).click()")

    def fill(self, selector, text):
        self.wait_until(selector, "element.offsetParent")
        self.evaluate(f"document.querySelector({selector!r}).value = {text!r}")

    def choose_files(self, selector, paths):
        element = {"sharedId": self.evaluate(f"document.querySelector({selector!r})")["sharedId"]}
        self._call("input.setFiles", context=self._context, element=element, files=list(map(str, paths)))

    def _call(self, method, **parameters):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": parameters}))
        response = json.loads(self._socket.recv(60))
        assert response["type"] == "success", response
        return response["result"]


@contextmanager
def open_firefox_tab(profile, preferences):
    lines = [f"user_pref({name!r}, {json.dumps(value)});" for name, value in (_PREFERENCES | preferences).items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [FIREFOX, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as firefox:
        try:
            address = next(match[0] for line in firefox.stderr if (match := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, max_size=None) as socket:
                yield Tab(socket)
        finally:
            firefox.terminate()
