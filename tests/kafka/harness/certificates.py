"""Throwaway keys and certificates, made with the `openssl` command."""

import subprocess

KEY_PASSWORD = "key-s3cret"

_NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")


def openssl(*arguments, **options):
    command = ["openssl", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def make_certificates(folder):
    """NAME.crt, NAME.key, and both in NAME.pem. `ca` signs all but itself and `stranger`."""

    def make(name, *extensions, signed=True):
        command = ["req", "-x509", *_NEW_KEY, "-subj", f"/CN={name}", "-days", 2]
        if signed:
            command += ["-CA", "ca.crt", "-CAkey", "ca.key"]
            extensions += ("basicConstraints=CA:FALSE",)
        command += [word for extension in extensions for word in ("-addext", extension)]
        openssl(*command, "-keyout", f"{name}.key", "-out", f"{name}.crt", cwd=folder)
        parts = [(folder / f"{name}.{kind}").read_text() for kind in ("key", "crt")]
        (folder / f"{name}.pem").write_text("".join(parts))

    make("ca", "keyUsage=critical,keyCertSign", signed=False)
    make("stranger", signed=False)
    make("server", "subjectAltName=IP:127.0.0.1")
    make("elsewhere", "subjectAltName=DNS:elsewhere.invalid")
    make("client")
    encrypt = ("pkcs8", "-topk8", "-passout", f"pass:{KEY_PASSWORD}")
    openssl(*encrypt, "-in", "client.key", "-out", "encrypted.key", cwd=folder)
    return folder
