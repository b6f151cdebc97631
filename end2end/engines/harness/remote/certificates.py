"""A private certificate authority, and a certificate from it for loopback."""

import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.processes import HOST


@dataclass(frozen=True)
class Certificates:
    folder: Path

    @property
    def authority(self) -> Path:
        return self.folder / "authority.pem"

    @property
    def certificate(self) -> Path:
        return self.folder / "certificate.pem"

    @property
    def key(self) -> Path:
        return self.folder / "key.pem"

    def server(self, checks_clients: bool = False) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.authority)
        context.load_cert_chain(self.certificate, self.key)
        context.verify_mode = ssl.CERT_REQUIRED if checks_clients else ssl.CERT_NONE
        return context


def issue_certificates(folder: Path) -> Certificates:
    folder.mkdir(parents=True, exist_ok=True)
    new = "openssl req -x509 -newkey rsa:2048 -nodes -days 2"
    for command in (
        f"{new} -subj /CN=authority -keyout authority.key -out authority.pem",
        f"{new} -subj /CN=server -keyout key.pem -out certificate.pem -CA authority.pem -CAkey authority.key"
        f" -addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:false",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return Certificates(folder)
