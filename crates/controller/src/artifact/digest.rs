//! The digests that Flux gives its artifacts.

use std::io::{self, Read};

use sha2::{Digest, Sha256, Sha384, Sha512};

/// Checks `content` against `ALGORITHM:HEX`.
pub(super) fn verify(advertised: &str, content: impl Read) -> io::Result<()> {
    let (algorithm, _) = advertised.split_once(':').unwrap_or_default();
    let hash = match algorithm {
        "sha256" => hash::<Sha256>(content)?,
        "sha384" => hash::<Sha384>(content)?,
        "sha512" => hash::<Sha512>(content)?,
        "blake3" => blake3::Hasher::new().update_reader(content)?.finalize().to_string(),
        _ => {
            return Err(io::Error::other(format!(
                "its digest `{advertised}` is none of sha256, sha384, sha512 and blake3"
            )));
        }
    };
    match format!("{algorithm}:{hash}") {
        real if real == advertised => Ok(()),
        real => {
            Err(io::Error::other(format!("its digest is {real}, but its source says {advertised}")))
        }
    }
}

fn hash<D: Digest>(mut content: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (D::new(), [0; 1 << 14]);
    loop {
        match content.read(&mut buffer)? {
            0 => return Ok(hex::encode(hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_published_digests_of_abc_hold_and_no_others() {
        for digest in [
            "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            "sha384:cb00753f45a35e8bb5a03d699ac65007272c32ab0eded1631a8b605a43ff5bed8086072ba1e7cc2358baeca134c825a7",
            "sha512:ddaf35a193617abacc417349ae20413112e6fa4e89a97ea20a9eeee64b55d39a2192992a274fc1a836ba3c23a3feebbd454d4423643ce80e2a9ac94fa54ca49f",
            "blake3:6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85",
        ] {
            verify(digest, &b"abc"[..]).unwrap();
            verify(digest, &b"abd"[..]).unwrap_err();
        }
        for digest in ["", "sha256:", "sha1:a9993e364706816aba3e25717850c26c9cd0d89d"] {
            verify(digest, &b"abc"[..]).unwrap_err();
        }
    }
}
