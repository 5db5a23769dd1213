"""Starts a sandbox for each test, from the binary that $KEELCTL names."""

import os
import subprocess

import boto3
import pytest
from support import Sandbox


@pytest.fixture(scope="session")
def session():
    # Nothing of the developer's own AWS set-up may reach these clients.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
    return boto3.Session("test", "test", region_name="us-west-2")


@pytest.fixture
def aws(session):
    serve = ["sandbox", "serve", "--listen", "127.0.0.1:0", "--time-scale", "0.001"]
    command = [os.environ["KEELCTL"], *serve]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield Sandbox(session, server.stdout.readline().strip())
        finally:
            server.kill()
