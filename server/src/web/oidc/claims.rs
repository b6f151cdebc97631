//! Finds somebody's name and groups among the claims, wherever the usual providers put them.

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use lakeward_core::Identity;
use serde_json::Value as Json;

use super::ProviderSettings;

const ENTRA: [&str; 3] = [
    "https://login.microsoftonline.com/",
    "https://login.microsoftonline.us/",
    "https://login.partner.microsoftonline.cn/",
];
/// The tenant of all private Microsoft accounts.
const PERSONAL_ACCOUNTS: &str = "9188040d-6c67-4c5b-b112-36a304b66dad";
const USUAL_GROUPS: [&str; 2] = ["groups", "cognito:groups"];

pub(super) struct Claims<'a> {
    all: Json,
    name_claim: Option<&'a str>,
    groups_claim: Option<&'a str>,
    /// From the access token.
    other_groups: Json,
}

impl<'a> Claims<'a> {
    /// `all` are those of a verified ID token.
    pub(super) fn new(all: Json, settings: &'a ProviderSettings) -> Self {
        let (name_claim, groups_claim) = (settings.name_claim.as_deref(), settings.groups_claim.as_deref());
        Self { all, name_claim, groups_claim, other_groups: Json::Null }
    }

    pub(super) fn is_incomplete(&self) -> bool {
        self.name().is_none() || self.groups_in(&self.all).is_null()
    }

    /// Entra ID then names another place in their stead.
    pub(super) fn has_too_many_groups(&self) -> bool {
        self.groups_claim.is_none_or(|name| name == "groups") && !self.all["_claim_names"]["groups"].is_null()
    }

    /// What is known already stays.
    pub(super) fn add(&mut self, more: &Json) {
        // Its verification is of its own address.
        let is_other_address = !self.all["email"].is_null() && self.all["email"] != more["email"];
        for (key, value) in more.as_object().into_iter().flatten() {
            if self.all[key].is_null() && !(key == "email_verified" && is_other_address) {
                self.all[key] = value.clone();
            }
        }
    }

    /// Keycloak puts roles only there. Its signature needs no check, since it has just come from the provider itself.
    pub(super) fn add_groups_of_access_token(&mut self, token: &str) {
        let payload = token.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
        let claims: Json = payload.and_then(|payload| serde_json::from_slice(&payload).ok()).unwrap_or_default();
        if ["iss", "sub"].into_iter().all(|key| claims[key] == self.all[key]) {
            self.other_groups = self.groups_in(&claims).clone();
        }
    }

    pub(super) fn identity(&self) -> Identity {
        let subject = self.all["sub"].as_str().unwrap_or_default().to_owned();
        let groups = match Some(self.groups_in(&self.all)).filter(|own| !own.is_null()).unwrap_or(&self.other_groups) {
            Json::Array(groups) => groups.iter().filter_map(Json::as_str).map(str::to_owned).collect(),
            one => one.as_str().map(str::to_owned).into_iter().collect(),
        };
        Identity { name: self.name().map_or_else(|| format!("subject {subject}"), str::to_owned), subject, groups }
    }

    /// An address that the provider has not verified could be anybody's, so it names nobody.
    fn name(&self) -> Option<&str> {
        let text = |name| claim(&self.all, name).as_str().filter(|name| !name.trim().is_empty());
        let is_verified = self.all["email_verified"] == true || self.all["xms_edov"] == true;
        let address = text("email").filter(|_| is_verified);
        // A company's admins give out the sign-in names of its members. A guest's is from elsewhere, which `idp` names.
        let is_company =
            |issuer: &str| ENTRA.iter().any(|host| issuer.starts_with(host)) && !issuer.contains(PERSONAL_ACCOUNTS);
        let is_member = text("iss").is_some_and(is_company) && text("idp").is_none();
        match self.name_claim {
            Some("email") => address,
            Some(name) => text(name),
            None if is_member => address.or_else(|| text("upn")).or_else(|| text("preferred_username")),
            None => address,
        }
    }

    fn groups_in<'c>(&self, claims: &'c Json) -> &'c Json {
        let usual = || USUAL_GROUPS.into_iter().find(|name| !claims[name].is_null()).unwrap_or("groups");
        claim(claims, self.groups_claim.unwrap_or_else(usual))
    }
}

/// By its whole name, or else by a path like `realm_access.roles`.
fn claim<'a>(claims: &'a Json, name: &str) -> &'a Json {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |within, part| &within[part]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claims(mut all: Json, groups_claim: Option<&str>) -> Claims<'_> {
        all["sub"] = "7".into();
        Claims { all, name_claim: None, groups_claim, other_groups: Json::Null }
    }

    #[test]
    fn only_a_verified_address_or_a_tenants_own_name_names_somebody() {
        let name = |all| claims(all, None).identity().name;
        assert_eq!(name(json!({"email": "a@example.org", "email_verified": true})), "a@example.org");
        assert_eq!(name(json!({"email": "a@example.org", "email_verified": false})), "subject 7");
        let of = |issuer: &str, home: Option<&str>| {
            name(json!({"iss": issuer, "idp": home, "email": "a@example.org", "preferred_username": "b@example.org"}))
        };
        let [company, personal] = ["t1", PERSONAL_ACCOUNTS].map(|tenant| format!("{}{tenant}/v2.0", ENTRA[0]));
        assert_eq!(of(&company, None), "b@example.org");
        let others = [of(&company, Some("live.com")), of(&personal, None), of("https://login.example.org/t1", None)];
        assert_eq!(others, ["subject 7"; 3]);
    }

    #[test]
    fn user_info_vouches_only_for_its_own_address() {
        for (address, expected) in [("a@example.org", "a@example.org"), ("b@example.org", "subject 7")] {
            let mut claims = claims(json!({"email": "a@example.org"}), None);
            claims.add(&json!({"email": address, "email_verified": true}));
            assert_eq!(claims.identity().name, expected);
        }
    }

    #[test]
    fn groups_are_found_under_a_path_a_dotted_name_or_alone() {
        let all = json!({"realm_access": {"roles": ["a", 1, "b"]}, "https://example.org/groups": ["c"], "team": "d", "cognito:groups": ["e"]});
        let groups = |claim| claims(all.clone(), claim).identity().groups.join(" ");
        let named = ["realm_access.roles", "https://example.org/groups", "team", "none.x"].map(Some);
        assert_eq!(named.map(groups), ["a b", "c", "d", ""]);
        assert_eq!(groups(None), "e");
    }

    #[test]
    fn an_access_token_gives_groups_only_to_its_own_subject() {
        for (subject, expected) in [("7", "a"), ("8", "")] {
            let payload = json!({"iss": "i", "sub": subject, "groups": ["a"]}).to_string();
            let mut claims = claims(json!({"iss": "i"}), None);
            claims.add_groups_of_access_token(&format!("h.{}.s", BASE64_URL_SAFE_NO_PAD.encode(payload)));
            assert_eq!(claims.identity().groups.concat(), expected);
        }
    }
}
