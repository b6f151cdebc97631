"""Access to MinIO as a catalog lends it: keys that are confined to a folder, or signatures of single requests."""

import json
import time
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from harness.remote.http_proxy import Reply, json_reply
from harness.remote.scripted_rest import rest_error
from harness.remote.servers import ACCESS_KEY, SECRET_KEY


def confined_keys(sts: Any, folder: str, seconds: float = 600, listing: bool = False) -> dict[str, str]:
    """MinIO's keys last at least 15 minutes, whatever end they state."""
    allowed = {"Effect": "Allow", "Action": "s3:*", "Resource": folder.replace("s3://", "arn:aws:s3:::") + "/*"}
    lists = [{"Effect": "Allow", "Action": "s3:ListBucket", "Resource": "arn:aws:s3:::*"}] if listing else []
    policy = json.dumps({"Version": "2012-10-17", "Statement": [allowed, *lists]})
    role = {"RoleArn": "arn:aws:iam::123456789012:role/vended", "RoleSessionName": "catalog", "Policy": policy}
    keys = sts.assume_role(**role)["Credentials"]
    return {
        "s3.access-key-id": keys["AccessKeyId"],
        "s3.secret-access-key": keys["SecretAccessKey"],
        "s3.session-token": keys["SessionToken"],
        "s3.session-token-expires-at-ms": str(int((time.time() + seconds) * 1000)),
    }


def signature(asked: Any, folder: str) -> Reply:
    """Answers a request to sign, if it stays in the folder."""
    address = urlsplit(asked["uri"])
    bucket, _, key = unquote(address.path).strip("/").partition("/")
    if not f"s3://{bucket}/{key or parse_qs(address.query)['prefix'][0]}".startswith(f"{folder}/"):
        return rest_error(403, "RequestUriMismatch")
    headers = {name: ",".join(values) for name, values in asked["headers"].items()}
    request = AWSRequest(asked["method"], asked["uri"], headers)
    request.context["client_config"] = Config(s3={"payload_signing_enabled": False})
    S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", asked["region"]).add_auth(request)
    signed = {name: [value] for name, value in request.headers.items()} | {"Cache-Control": ["no-cache"]}
    return json_reply({"uri": asked["uri"], "headers": signed})
