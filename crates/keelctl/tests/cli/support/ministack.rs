//! ministack, an AWS emulator that we did not write.

use std::net::{TcpListener, TcpStream};

use super::{Cloud, Home, Server, eventually, tool};

/// The home folder is the emulator's own, and lasts as long as it does.
pub fn ministack() -> (Cloud, Home) {
    let program = tool("ministack", "ministack");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let home = Home::offline();
    let mut command = home.command(program);
    // Left to itself, it listens on every address and removes Docker containers.
    command
        .env_remove("AWS_ENDPOINT_URL")
        .env("GATEWAY_PORT", port.to_string())
        .env("TMPDIR", home.path(""));
    command.envs([
        ("BIND_HOST", "127.0.0.1"),
        ("IOT_MTLS_ENABLED", "0"),
        ("SFTP_ENABLED", "0"),
        ("DOCKER_HOST", "unix:///nonexistent.sock"),
    ]);
    let server = Server::start(&mut command);
    eventually("ministack's start", || TcpStream::connect(("127.0.0.1", port)).ok());
    (Cloud::served_by(server, format!("http://127.0.0.1:{port}")), home)
}
