//! Microsoft Entra's sign-in of a person by a code, and the refresh tokens that follow from it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::json;

use super::cloud::Cloud;
use super::http::{Answer, Reply, hex};
use super::identity::Principal;
use super::names::authority;
use super::signin::{check_scope, refuse};

/// Azure CLI's, which every tenant knows. An application with a secret cannot use this flow.
const PUBLIC_CLIENT: &str = "04b07795-8ddb-461a-bbee-02f9e1bf7b46";
const LIFE: Duration = Duration::from_secs(900);

pub struct Code {
    device: String,
    user: String,
    made: Instant,
    /// The scope had `offline_access`.
    is_renewable: bool,
    /// What the admin has said in the browser.
    is_approved: Option<bool>,
}

/// Whether it asks for a refresh token too.
fn read_scope(scope: &str) -> Result<bool, Reply> {
    let of_openid = ["offline_access", "openid", "profile"];
    let resources = Vec::from_iter(scope.split(' ').filter(|word| !of_openid.contains(word)));
    check_scope(&resources.join(" "))?;
    Ok(scope.split(' ').any(|word| word == of_openid[0]))
}

impl Cloud {
    pub fn sign_person_in(&mut self, route: &str, form: &BTreeMap<String, String>) -> Answer {
        let field = |name| form.get(name).map(String::as_str).unwrap_or_default();
        let is_public = field("client_id").eq_ignore_ascii_case(PUBLIC_CLIENT);
        let grant = field("grant_type");
        let is_code = grant == "urn:ietf:params:oauth:grant-type:device_code";
        if route == "token" && !is_code && grant != "refresh_token" {
            refuse(
                400,
                "unsupported_grant_type",
                70003,
                "The grant type is not supported.",
            )
        } else if !is_public {
            refuse(
                401,
                "invalid_client",
                7000218,
                "The application is not a public client.",
            )
        } else if route == "devicecode" {
            Ok(self.issue_code(read_scope(field("scope"))?))
        } else if is_code {
            self.redeem_code(field("device_code"))
        } else if self
            .identity
            .refresh_tokens
            .iter()
            .any(|it| it == field("refresh_token"))
        {
            read_scope(field("scope"))?;
            Ok(self.grant_to_admin(true))
        } else {
            refuse(
                400,
                "invalid_grant",
                70000,
                "The refresh token is not valid.",
            )
        }
    }

    fn issue_code(&mut self, is_renewable: bool) -> Reply {
        let (device, user) = (hex().repeat(4), hex()[..9].to_uppercase());
        let page = format!("{}/devicelogin", authority());
        let body = json!({
            "device_code": device, "user_code": user, "verification_uri": page,
            "expires_in": LIFE.as_secs(), "interval": self.settings.retry_after.clamp(1, 5),
            "message": format!("Enter {user} at {page} to sign in."),
        });
        self.identity.codes.push(Code {
            device,
            user,
            made: Instant::now(),
            is_renewable,
            is_approved: None,
        });
        Reply::json(200, body)
    }

    fn redeem_code(&mut self, device: &str) -> Answer {
        let codes = &mut self.identity.codes;
        let Some(at) = codes.iter().position(|code| code.device == device) else {
            return refuse(
                400,
                "bad_verification_code",
                70018,
                "The code is not known.",
            );
        };
        match codes[at].is_approved {
            _ if codes[at].made.elapsed() > LIFE => {
                refuse(400, "expired_token", 70020, "The code has expired.")
            }
            None => {
                codes[at].is_approved = self.settings.admin_enters_codes.then_some(true);
                refuse(
                    400,
                    "authorization_pending",
                    70016,
                    "The user has not signed in yet.",
                )
            }
            Some(false) => refuse(
                400,
                "authorization_declined",
                70000,
                "The user has declined.",
            ),
            Some(true) => {
                let code = codes.remove(at);
                Ok(self.grant_to_admin(code.is_renewable))
            }
        }
    }

    fn grant_to_admin(&mut self, is_renewable: bool) -> Reply {
        let mut body = self.grant(Principal::Builder);
        if is_renewable {
            let token = format!("0.AwAB{}", hex());
            body["refresh_token"] = json!(token);
            self.identity.refresh_tokens.push(token);
        }
        Reply::json(200, body)
    }

    pub fn enter_code(&mut self, user: &str, approves: bool) -> Result<()> {
        let mut codes = self.identity.codes.iter_mut();
        let code = codes.find(|code| code.user.eq_ignore_ascii_case(user));
        code.with_context(|| format!("no sign-in has the code {user}"))?
            .is_approved = Some(approves);
        Ok(())
    }
}
