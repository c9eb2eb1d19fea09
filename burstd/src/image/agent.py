"""On the VM that becomes the image: fetches its files from `burstd image`, runs prepare.sh, and reports back.

It must run on Python 3.6, which is Red Hat 8's.
"""
import http.client
import json
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
import traceback

FOLDER = "/var/tmp/azburst-image"
PATIENCE = 600
PIECE = 256 * 1024


class Caller:
    """The command on the controller. Only its own certificate is trusted, so its name needs no check."""

    def __init__(self, host, port, certificate, token):
        self.host, self.port, self.headers = host, port, {"Authorization": "Bearer " + token}
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.check_hostname = False
        self.tls.load_verify_locations(cadata=certificate)

    def call(self, path, body=None):
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return self.exchange(path, body)
            except (OSError, http.client.HTTPException):
                if time.monotonic() > deadline:
                    raise
                time.sleep(2)

    def exchange(self, path, body):
        # The address is kept, because deprovisioning can take the name servers away.
        self.host = socket.gethostbyname(self.host)
        link = http.client.HTTPSConnection(self.host, self.port, timeout=60, context=self.tls)
        try:
            link.request("GET" if body is None else "POST", path, body, self.headers)
            reply = link.getresponse()
            if reply.status != 200:
                raise http.client.HTTPException("{} answers {}".format(path, reply.status))
            return reply.read()
        finally:
            link.close()


def work(caller, log):
    log.write(b"azburst-step: fetching its files\n")
    orders = json.loads(caller.call("/file/0").decode())
    for index, name in enumerate(orders["files"], 1):
        path = os.path.join(FOLDER, name).encode()
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(caller.call("/file/{}".format(index)))
    environment = {"PATH": os.environ["PATH"], "HOME": "/root", "LANG": "C.UTF-8"}
    if orders["proxy"]:
        environment.update(http_proxy=orders["proxy"], https_proxy=orders["proxy"], no_proxy="localhost")
    command = ["bash", "prepare.sh"] + orders["arguments"]
    code = subprocess.call(command, cwd=FOLDER, env=environment, stdout=log, stderr=log)
    shutil.rmtree(FOLDER)
    os.sync()
    return code


def main():
    os.umask(0o022)
    with open("caller.json") as file:
        caller = Caller(**json.load(file))
    log, codes = open("log", "ab", buffering=0), []

    def attempt():
        try:
            codes.append(work(caller, log))
        except Exception:
            log.write(traceback.format_exc().encode())
            codes.append(1)

    threading.Thread(target=attempt, daemon=True).start()
    with open("log", "rb") as unsent:
        while True:
            has_ended, offset, piece = bool(codes), unsent.tell(), unsent.read(PIECE)
            # An empty piece says that the VM is alive.
            caller.call("/log/{}".format(offset), piece)
            if len(piece) < PIECE:
                if has_ended:
                    break
                time.sleep(2)
    caller.call("/end/{}".format(codes[0]), b"")


main()
