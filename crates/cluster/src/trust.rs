//! Mutual TLS with no set-up but a shared token.
//!
//! Every node derives the same signing key from the token, and so is its own certificate
//! authority. It signs a fresh key of its own with that, and talks only to peers that did likewise.
//! The token never crosses the network, and a stranger fails the handshake before any message is
//! read.

use std::num::NonZeroU32;
use std::sync::Arc;

use keyfold_types::{Error, ErrorKind, LEAST_REMOTE_TOKEN, Result};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use ring::pbkdf2;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

/// The name in every node's certificate. Nodes are known by the token, not by their addresses.
const NODE: &str = "node.keyfold.invalid";

/// Whoever can connect sees a certificate, and can test guesses at the token against it. This makes
/// each guess cost some milliseconds.
const ROUNDS: NonZeroU32 = NonZeroU32::MIN.saturating_add(100_000);

/// What RFC 8410 puts before an Ed25519 seed to make a PKCS #8 key of it.
const ED25519_HEADER: [u8; 16] = [
    0x30, 0x2e, 0x02, 0x01, 0x00, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x04, 0x22, 0x04, 0x20,
];

/// Has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Trust(Arc<Credentials>);

struct Credentials {
    authority: Certificate,
    identity: Identity,
    is_strong: bool,
}

impl Trust {
    /// Where the token is looked for, in this order. The second is also that of Spark Connect.
    pub const VARIABLES: [&str; 2] = ["KEYFOLD_CLUSTER_TOKEN", "SPARK_CONNECT_AUTHENTICATE_TOKEN"];

    /// Any pipe holds one of this many bytes.
    pub const LONGEST_TOKEN: usize = 4096;

    /// Empty if there is none.
    pub fn token_from_environment() -> String {
        let mut tokens = Self::VARIABLES.iter().flat_map(std::env::var);
        tokens.find(|token| !token.is_empty()).unwrap_or_default()
    }

    pub fn from_environment() -> Result<Self> {
        Self::new(&Self::token_from_environment())
    }

    /// An empty token protects nothing, and so counts as none.
    pub fn check(token: &str) -> Result<()> {
        match token.trim().len() {
            0 => Err(refusal("A cluster needs a token, and none is set.")),
            _ if token.len() > Self::LONGEST_TOKEN => Err(refusal(format!(
                "A token may have {} bytes at most.",
                Self::LONGEST_TOKEN
            ))),
            _ => Ok(()),
        }
    }

    /// Space around the token does not count. From now on, where the system allows, other processes
    /// of the same user can neither trace this one nor read its memory or environment.
    pub fn new(token: &str) -> Result<Self> {
        Self::check(token)?;
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_dumpable(false).map_err(Error::internal)?;
        let token = token.trim();
        let mut seed = [0; 32];
        let algorithm = pbkdf2::PBKDF2_HMAC_SHA256;
        pbkdf2::derive(
            algorithm,
            ROUNDS,
            NODE.as_bytes(),
            token.as_bytes(),
            &mut seed,
        );
        let (authority, identity) = certificates(&seed).map_err(Error::internal)?;
        Ok(Self(Arc::new(Credentials {
            authority,
            identity,
            is_strong: token.len() >= LEAST_REMOTE_TOKEN,
        })))
    }

    /// Refuses a short token for a port that other machines can reach.
    pub(crate) fn check_strength(&self) -> Result<()> {
        if self.0.is_strong {
            return Ok(());
        }
        Err(refusal(format!(
            "A token of fewer than {LEAST_REMOTE_TOKEN} characters can only guard loopback."
        )))
    }

    pub(crate) fn server(&self) -> ServerTlsConfig {
        ServerTlsConfig::new()
            .identity(self.0.identity.clone())
            .client_ca_root(self.0.authority.clone())
            .timeout(crate::network::PATIENCE)
    }

    pub(crate) fn client(&self) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .domain_name(NODE)
            .identity(self.0.identity.clone())
            .ca_certificate(self.0.authority.clone())
            .timeout(crate::network::PATIENCE)
    }
}

fn certificates(seed: &[u8; 32]) -> Result<(Certificate, Identity), rcgen::Error> {
    let signing_key = KeyPair::try_from([&ED25519_HEADER[..], seed].concat())?;
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority
        .distinguished_name
        .push(DnType::CommonName, "keyfold cluster");
    let authority = CertifiedIssuer::self_signed(authority, signing_key)?;

    let key = KeyPair::generate()?;
    let own = CertificateParams::new([NODE.into()])?.signed_by(&key, &authority)?;
    let identity = Identity::from_pem(own.pem(), key.serialize_pem());
    Ok((Certificate::from_pem(authority.pem()), identity))
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::IllegalArgument, "INVALID_CONF_VALUE", message).with_hint(format!(
        "Give every node the same secret in {}, such as one from `openssl rand -hex 16`.",
        Trust::VARIABLES[0]
    ))
}
