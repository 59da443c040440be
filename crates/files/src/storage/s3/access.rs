//! How to reach a bucket, from `AWS_*` variables and Hadoop's `fs.s3a.*` options.
//!
//! An option for the bucket wins over a general one, and either over a variable. An option that
//! says who we are or how objects are protected is followed or refused. The rest tune Hadoop's
//! client, and are passed over. No error repeats a value.

use std::collections::BTreeMap;
use std::time::Duration;

use keyfold_types::{Error, ErrorKind, REDACTED, Result};
use object_store::RetryConfig;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use super::answers::CheckedConnector;
use crate::options::Options;

// The library's names for its settings.
const KEY_ID: &str = "aws_access_key_id";
const SECRET: &str = "aws_secret_access_key";
const TOKEN: &str = "aws_session_token";
const REGION: &str = "aws_region";
const ENDPOINT: &str = "aws_endpoint";
const ANONYMOUS: &str = "aws_skip_signature";
const VIRTUAL_HOST: &str = "aws_virtual_hosted_style_request";
const ENCRYPTION: &str = "aws_server_side_encryption";
const CUSTOMER_KEY: &str = "aws_sse_customer_key_base64";
const PROXY: &str = "proxy_url";

/// The library's 30 seconds are for a whole request, and too few for a part on a slow link.
const REQUEST_TIME: &str = "3m";
/// Longer than that, or a request that stalls would never be made again.
const RETRY_TIME: Duration = Duration::from_secs(5 * 60);

const REFUSED: [&str; 9] = [
    "acl.default",
    "assumed.role.arn",
    "accesspoint.arn",
    "create.storage.class",
    "delegation.token.binding",
    "encryption.context",
    "endpoint.fips",
    "security.credential.provider.path",
    "signing-algorithm",
];

/// Parts of the names of the credential providers that look where keyfold looks anyway.
const USUAL_PROVIDERS: [&str; 8] = [
    "SimpleAWS",
    "TemporaryAWS",
    "EnvironmentVariable",
    "Default",
    "IAMInstance",
    "InstanceProfile",
    "Container",
    "WebIdentity",
];

/// It holds secrets, and so has no `Debug`.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Access {
    pub(super) bucket: String,
    /// Under the library's names.
    settings: BTreeMap<String, String>,
    pub(super) retries: usize,
}

/// The `fs.s3a.*` options as one bucket sees them.
struct Hadoop<'a> {
    options: &'a Options,
    bucket: &'a str,
}

impl Hadoop<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        let own = format!("fs.s3a.bucket.{}.{name}", self.bucket);
        let value = self.options.get(&own);
        let value = value.or_else(|| self.options.get(&format!("fs.s3a.{name}")));
        value.map(str::trim).filter(|value| !value.is_empty())
    }

    fn parse<T: std::str::FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        let parsed = self.get(name).map(|value| value.to_lowercase().parse());
        let invalid = |_| invalid(&format!("fs.s3a.{name}"), expected);
        parsed.transpose().map_err(invalid)
    }

    fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.parse(name, "true or false")
    }
}

impl Access {
    pub(crate) fn new(bucket: &str, options: &Options) -> Result<Self> {
        let hadoop = Hadoop { options, bucket };
        let is_given = |name: &&str| hadoop.get(name).is_some_and(|value| value != "false");
        if let Some(name) = REFUSED.into_iter().find(is_given) {
            return Err(Error::unsupported(format!("the setting fs.s3a.{name}")));
        }
        let retries = match hadoop.parse("retry.limit", "a number")? {
            None => hadoop.parse("attempts.maximum", "a number")?,
            given => given,
        };
        let mut access = Self {
            bucket: bucket.to_owned(),
            settings: BTreeMap::new(),
            retries: retries.unwrap_or(RetryConfig::default().max_retries),
        };
        access.set("timeout", REQUEST_TIME);
        access.read_variables();
        access.choose_credentials(&hadoop)?;
        access.choose_endpoint(&hadoop)?;
        access.choose_encryption(&hadoop)?;
        access.choose_proxy(&hadoop)?;
        if let Some(pays) = hadoop.flag("requester.pays.enabled")? {
            access.set("aws_request_payer", pays);
        }
        // The library panics on what cannot be in a header.
        for name in [KEY_ID, SECRET, TOKEN, REGION] {
            let is_plain = |value: &str| value.bytes().all(|byte| byte.is_ascii_graphic());
            if !access.get(name).is_none_or(is_plain) {
                let name = format!("{}, or its fs.s3a setting,", name.to_uppercase());
                return Err(invalid(&name, "ASCII characters without spaces"));
            }
        }
        Ok(access)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    fn set(&mut self, name: &str, value: impl ToString) {
        self.settings.insert(name.to_owned(), value.to_string());
    }

    fn read_variables(&mut self) {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        for name in names.filter(|name| name.starts_with("AWS_")) {
            let known = name.to_ascii_lowercase().parse::<AmazonS3ConfigKey>();
            if let (Ok(known), Some(value)) = (known, variable(&name)) {
                self.set(known.as_ref(), value);
            }
        }
        if let Some(endpoint) = self.settings.remove("aws_endpoint_url_s3") {
            self.set(ENDPOINT, endpoint);
        }
        if let Some(region) = self.settings.remove("aws_default_region") {
            self.settings.entry(REGION.into()).or_insert(region);
        }
        if let Some(endpoint) = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
            self.set("aws_metadata_endpoint", endpoint.trim_end_matches('/'));
        }
    }

    fn choose_credentials(&mut self, hadoop: &Hadoop) -> Result<()> {
        let keys = [
            (KEY_ID, hadoop.get("access.key")),
            (SECRET, hadoop.get("secret.key")),
            (TOKEN, hadoop.get("session.token")),
        ];
        // Keys come as a set. A variable's token does not go with an option's keys.
        if keys.iter().any(|(_, value)| value.is_some()) {
            for (name, value) in keys {
                self.settings.remove(name);
                value.into_iter().for_each(|value| self.set(name, value));
            }
        }
        let has_keys = self.get(KEY_ID).is_some();
        if has_keys != self.get(SECRET).is_some() {
            return Err(no_keys("S3 has been given one half of a pair of keys."));
        }
        let providers = hadoop.get("aws.credentials.provider").unwrap_or_default();
        let providers = providers.split(',').map(str::trim);
        for (place, provider) in providers.filter(|name| !name.is_empty()).enumerate() {
            if provider.contains("Anonymous") {
                self.set(ANONYMOUS, place == 0 || !has_keys);
            } else if !USUAL_PROVIDERS.iter().any(|part| provider.contains(part)) {
                return Err(Error::unsupported(format!("the S3 provider {provider}")));
            }
        }
        let roles = [
            "aws_web_identity_token_file",
            "aws_container_credentials_relative_uri",
            "aws_container_credentials_full_uri",
        ];
        let is_true = |value: &str| value.eq_ignore_ascii_case("true");
        if has_keys
            || self.get(ANONYMOUS).is_some_and(is_true)
            || roles.iter().any(|name| self.get(name).is_some())
        {
            return Ok(());
        }
        if variable("AWS_PROFILE").is_some() {
            return Err(Error::unsupported("AWS_PROFILE").with_hint(
                "Put its keys in variables: eval \"$(aws configure export-credentials --format \
                 env)\".",
            ));
        }
        if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| is_true(&value)) {
            return Err(no_keys("S3 needs keys, and none have been given."));
        }
        Ok(())
    }

    fn choose_endpoint(&mut self, hadoop: &Hadoop) -> Result<()> {
        if let Some(region) = hadoop.get("endpoint.region") {
            self.set(REGION, region);
        }
        let by_path = hadoop.flag("path.style.access")?;
        let given = hadoop.get("endpoint").or(self.get(ENDPOINT));
        // Hadoop's name for whichever endpoint the region has.
        let Some(given) = given.filter(|&given| given != "s3.amazonaws.com") else {
            self.settings.remove(ENDPOINT);
            // No certificate covers a host name with the dots of a bucket in it.
            let by_path = by_path.unwrap_or(self.bucket.contains(['.', '_']));
            self.set(VIRTUAL_HOST, !by_path);
            return Ok(());
        };
        let invalid = || invalid("The S3 endpoint", "https://host:port, without a password");
        let url = match (
            given.contains("://"),
            hadoop.flag("connection.ssl.enabled")?,
        ) {
            (true, _) => Url::parse(given),
            (false, Some(false)) => Url::parse(&format!("http://{given}")),
            (false, _) => Url::parse(&format!("https://{given}")),
        };
        let mut url = url.map_err(|_| invalid())?;
        if !matches!(url.scheme(), "http" | "https") || url.authority().contains('@') {
            return Err(invalid());
        }
        if let Some(Host::Domain(host)) = url.host().map(|host| host.to_owned()) {
            if let Some(region) = region_in(&host) {
                self.settings.entry(REGION.into()).or_insert(region.into());
            }
            if by_path == Some(false) {
                let host = format!("{}.{host}", self.bucket);
                url.set_host(Some(&host)).map_err(|_| invalid())?;
                self.set(VIRTUAL_HOST, true);
            }
        }
        self.set("allow_http", url.scheme() == "http");
        self.set(ENDPOINT, url.as_str().trim_end_matches('/'));
        Ok(())
    }

    fn choose_encryption(&mut self, hadoop: &Hadoop) -> Result<()> {
        let either = |new, old| hadoop.get(new).or_else(|| hadoop.get(old));
        let algorithm = either("encryption.algorithm", "server-side-encryption-algorithm");
        let (name, key_name) = match algorithm {
            None => return Ok(()),
            Some("AES256") => ("AES256", None),
            Some("SSE-KMS") => ("aws:kms", Some("aws_sse_kms_key_id")),
            Some("DSSE-KMS") => ("aws:kms:dsse", Some("aws_sse_kms_key_id")),
            Some("SSE-C") => ("sse-c", Some(CUSTOMER_KEY)),
            Some(other) => return Err(Error::unsupported(format!("the S3 encryption {other}"))),
        };
        self.set(ENCRYPTION, name);
        let key = either("encryption.key", "server-side-encryption.key");
        if let Some((name, key)) = key_name.zip(key) {
            self.set(name, key);
        }
        Ok(())
    }

    fn choose_proxy(&mut self, hadoop: &Hadoop) -> Result<()> {
        let Some(host) = hadoop.get("proxy.host") else {
            return Ok(());
        };
        let scheme = match hadoop.flag("proxy.ssl.enabled")? {
            Some(true) => "https",
            _ => "http",
        };
        let port = hadoop.parse("proxy.port", "a number")?;
        let url = Url::parse(&format!("{scheme}://{host}")).ok();
        let url = url.and_then(|mut url| {
            url.set_port(port).ok()?;
            let user = hadoop.get("proxy.username").unwrap_or_default();
            url.set_username(user).ok()?;
            url.set_password(hadoop.get("proxy.password")).ok()?;
            Some(url)
        });
        let url = url.ok_or_else(|| invalid("fs.s3a.proxy.host", "a host name"))?;
        self.set(PROXY, url);
        Ok(())
    }

    pub(super) fn client(&self) -> Result<AmazonS3> {
        let build = || {
            let mut builder = AmazonS3Builder::new().with_retry(RetryConfig {
                max_retries: self.retries,
                retry_timeout: RETRY_TIME,
                ..Default::default()
            });
            for (name, value) in &self.settings {
                builder = builder.with_config(name.parse()?, value);
            }
            let builder = builder.with_http_connector(CheckedConnector);
            builder.with_bucket_name(&self.bucket).build()
        };
        build().map_err(|error: object_store::Error| {
            let cause = self.without_secrets(error.to_string());
            let message = format!("The settings for S3 cannot be used: {cause}");
            Error::new(ErrorKind::IllegalArgument, "INVALID_CONF_VALUE", message)
                .with_hint("docs/s3.md lists the settings.")
        })
    }

    pub(super) fn without_secrets(&self, text: String) -> String {
        /// Keys for local servers may be words, such as `test`, that a message has for other
        /// reasons.
        const SHORTEST: usize = 6;
        let secrets = [TOKEN, SECRET, KEY_ID, CUSTOMER_KEY, PROXY].map(|name| self.get(name));
        let secrets = secrets.into_iter().flatten();
        secrets
            .filter(|secret| secret.len() >= SHORTEST)
            .fold(text, |text, secret| text.replace(secret, REDACTED))
    }
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// The region in a host name such as `s3.eu-north-1.amazonaws.com`.
fn region_in(host: &str) -> Option<&str> {
    let (start, _) = host.split_once(".amazonaws.com")?;
    let label = start.trim_end_matches(".vpce").rsplit('.').next()?;
    Some(label.trim_start_matches("s3-")).filter(|label| label.contains('-'))
}

fn invalid(what: &str, expected: &str) -> Error {
    let message = format!("{what} has a value that cannot be used.");
    Error::new(ErrorKind::IllegalArgument, "INVALID_CONF_VALUE", message)
        .with_hint(format!("Use {expected}."))
}

fn no_keys(message: &str) -> Error {
    Error::new(ErrorKind::IllegalArgument, "INVALID_CONF_VALUE", message).with_hint(
        "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or fs.s3a.access.key and \
         fs.s3a.secret.key. A public bucket needs AWS_SKIP_SIGNATURE=true.",
    )
}
