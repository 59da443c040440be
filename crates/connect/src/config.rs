//! The `Config` call: reading and changing a session's settings.

use keyfold_protocol::config_request::Operation;
use keyfold_protocol::config_request::operation::OpType;
use keyfold_protocol::{ConfigResponse, KeyValue};
use keyfold_types::Result;

use crate::Viewers;
use crate::sessions::Session;
use crate::translate::required;

/// Makes the client walk its stack for each column that it builds, to give errors a call site.
/// keyfold's errors show none, so it is off unless asked for.
const CALL_SITES: &str = "spark.python.sql.dataFrameDebugging.enabled";

/// Can only be read: the link to the session's own queries in the web UI.
const UI_LINK: &str = "spark.keyfold.uiWebUrl";

pub fn config(
    session: &Session,
    viewers: &Viewers,
    operation: Option<Operation>,
) -> Result<ConfigResponse> {
    let settings = session.engine.settings();
    let mut pairs = Vec::new();
    let mut warnings = Vec::new();
    let mut answer = |key: String, value| {
        session.next_reader.note_setting_read(&key);
        pairs.push(KeyValue { key, value });
    };
    let link = |key: &str| (key == UI_LINK).then(|| viewers.link(&session.owner));
    match required(
        operation.and_then(|operation| operation.op_type),
        "operation",
    )? {
        OpType::Set(set) => {
            // A builder's settings come silently, since Spark fixes many of them at its start.
            // A refusal must not stop the session, but neither may it go unseen.
            let silent = set.silent();
            for KeyValue { key, value } in set.pairs {
                session.next_reader.note_setting_change(&key);
                let outcome = required(value, format_args!("value for {key}"))
                    .and_then(|value| settings.set(&key, &value));
                match outcome {
                    Err(error) if silent => warnings.push(format!("{key} was not set: {error}")),
                    outcome => outcome?,
                }
            }
        }
        OpType::Unset(unset) => {
            for key in unset.keys {
                settings.unset(&key)?;
            }
        }
        OpType::Get(get) => {
            for key in get.keys {
                let value = link(&key).map_or_else(|| settings.get(&key), Ok)?;
                answer(key, value);
            }
        }
        OpType::GetOption(get) => {
            for key in get.keys {
                let value = link(&key).unwrap_or_else(|| settings.get_option(&key));
                answer(key, value);
            }
        }
        OpType::GetWithDefault(get) => {
            for KeyValue { key, value } in get.pairs {
                let default = if key == CALL_SITES {
                    Some("false".into())
                } else {
                    value
                };
                let value = link(&key)
                    .flatten()
                    .or_else(|| settings.get_or(&key, default));
                answer(key, value);
            }
        }
        OpType::GetAll(get) => {
            for (key, value) in settings.all() {
                if let Some(rest) = key.strip_prefix(get.prefix()) {
                    answer(rest.into(), Some(value));
                }
            }
        }
        OpType::IsModifiable(ask) => {
            for key in ask.keys {
                let modifiable = settings.is_modifiable(&key);
                answer(key, Some(modifiable.to_string()));
            }
        }
    }
    Ok(ConfigResponse {
        session_id: session.id.clone(),
        server_side_session_id: session.server_id.clone(),
        pairs,
        warnings,
    })
}
