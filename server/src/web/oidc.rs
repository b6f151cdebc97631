//! Sign-in through an OpenID Connect provider, by the code flow with PKCE.

use std::time::Duration;

use lakeward_core::Identity;
use lakeward_model::{Error, Result};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IdToken, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm, CoreProviderMetadata,
    },
};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

const PATIENCE: Duration = Duration::from_secs(10);

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;
type AnyIdToken = IdToken<OtherClaims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProviderSettings {
    issuer: String,
    client_id: String,
    /// The name of the environment variable that holds it. A public client has none.
    client_secret_env: Option<String>,
    scopes: Option<Vec<String>>,
    name_claim: Option<String>,
    groups_claim: Option<String>,
}

pub(super) struct Provider {
    settings: ProviderSettings,
    issuer: IssuerUrl,
    secret: Option<ClientSecret>,
    redirect: RedirectUrl,
    http: reqwest::Client,
}

/// What the browser keeps between leaving for the provider and coming back.
pub(super) struct Attempt {
    pub(super) state: String,
    pub(super) nonce: String,
    pub(super) verifier: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    all: serde_json::Map<String, Json>,
}

impl AdditionalClaims for OtherClaims {}

impl Provider {
    /// Nothing is fetched yet, so the server starts while the provider is down.
    pub(super) fn new(settings: &ProviderSettings, redirect: String) -> Result<Self> {
        let unusable = |cause: String| Error::invalid(format!("Cannot use [oidc]: {cause}."));
        let issuer = IssuerUrl::new(settings.issuer.trim().to_owned())
            .map_err(|cause| unusable(format!("the issuer is no address ({cause})")))?;
        if issuer.url().scheme() != "https"
            && !matches!(issuer.url().host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
        {
            return Err(unusable("the issuer must be an https address".to_owned()));
        }
        let secret = settings.client_secret_env.as_ref().map(|name| {
            let unset = || unusable("the environment variable that client_secret_env names is not set".to_owned());
            std::env::var(name).ok().filter(|secret| !secret.is_empty()).map(ClientSecret::new).ok_or_else(unset)
        });
        let http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE).build();
        Ok(Self {
            settings: settings.clone(),
            issuer,
            secret: secret.transpose()?,
            redirect: RedirectUrl::new(redirect).map_err(|cause| unusable(cause.to_string()))?,
            http: http.map_err(|cause| unusable(causes(&cause)))?,
        })
    }

    /// Where to send the browser.
    pub(super) async fn begin(&self) -> Result<(String, Attempt)> {
        let (client, (challenge, verifier)) = (self.client().await?, PkceCodeChallenge::new_random_sha256());
        let scopes = self.settings.scopes.clone().unwrap_or_else(|| vec!["email".to_owned(), "profile".to_owned()]);
        let (url, state, nonce) = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(scopes.into_iter().filter(|scope| scope != "openid").map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        Ok((
            url.into(),
            Attempt { state: state.into_secret(), nonce: nonce.secret().clone(), verifier: verifier.into_secret() },
        ))
    }

    pub(super) async fn finish(&self, attempt: Attempt, code: String) -> Result<Identity> {
        let (client, send) = (self.client().await?, self.sender());
        let exchange = client.exchange_code(AuthorizationCode::new(code)).map_err(failed("names no token endpoint"))?;
        let tokens = exchange.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier)).request_async(&send).await;
        let tokens = tokens.map_err(failed("gave no tokens"))?;
        let token = tokens.id_token().ok_or_else(|| Error::failed("The identity provider sent no ID token."))?;
        let token: AnyIdToken = token.to_string().parse().map_err(failed("sent an ID token that cannot be read"))?;
        let verified = token.claims(&client.id_token_verifier(), &Nonce::new(attempt.nonce));
        let verified = verified.map_err(failed("sent an ID token that does not hold"))?;
        let (subject, mut claims) = (verified.subject().clone(), serde_json::json!(verified));

        let [name, groups] = [(&self.settings.name_claim, "email"), (&self.settings.groups_claim, "groups")]
            .map(|(set, usual)| set.as_deref().unwrap_or(usual));
        if (claim(&claims, name).is_null() || claim(&claims, groups).is_null())
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject.clone()))
        {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                request.request_async(&send).await.map_err(failed("gave no user info"))?;
            for (key, value) in serde_json::json!(more).as_object().into_iter().flatten() {
                if claims[key].is_null() {
                    claims[key] = value.clone();
                }
            }
        }
        Ok(identity(subject.to_string(), &claims, name, groups))
    }

    /// Fetched for each step, so that rotated keys are never missed.
    async fn client(&self) -> Result<Client> {
        let metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &self.sender()).await;
        let metadata = metadata.map_err(failed("cannot be reached, or its configuration cannot be used"))?;
        let id = ClientId::new(self.settings.client_id.clone());
        Ok(CoreClient::from_provider_metadata(metadata, id, self.secret.clone())
            .set_redirect_uri(self.redirect.clone()))
    }

    fn sender(&self) -> Sender {
        Sender(self.http.clone())
    }
}

struct Sender(reqwest::Client);

impl<'c> openidconnect::AsyncHttpClient<'c> for Sender {
    type Error = reqwest::Error;
    type Future = std::pin::Pin<Box<dyn Future<Output = Result<HttpResponse, Self::Error>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let answer = self.0.execute(request.try_into()?).await?;
            let mut response = HttpResponse::default();
            (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
            *response.body_mut() = answer.bytes().await?.into();
            Ok(response)
        })
    }
}

/// An address that the provider has not verified could be anybody's, so it names nobody.
fn identity(subject: String, claims: &Json, name_claim: &str, groups_claim: &str) -> Identity {
    let is_trusted = name_claim != "email" || claims["email_verified"] == true;
    let name = claim(claims, name_claim).as_str().filter(|name| is_trusted && !name.trim().is_empty());
    let groups = match claim(claims, groups_claim) {
        Json::Array(groups) => groups.iter().filter_map(Json::as_str).map(str::to_owned).collect(),
        one => one.as_str().map(str::to_owned).into_iter().collect(),
    };
    Identity { name: name.map_or_else(|| format!("subject {subject}"), str::to_owned), subject, groups }
}

/// By its whole name, or else by a path like `realm_access.roles`.
fn claim<'a>(claims: &'a Json, name: &str) -> &'a Json {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |within, part| &within[part]))
}

fn failed<E: std::error::Error>(what: &'static str) -> impl Fn(E) -> Error {
    move |cause| Error::failed(format!("The identity provider {what}: {}.", causes(&cause)))
}

fn causes(error: &dyn std::error::Error) -> String {
    std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_verified_address_names_somebody() {
        let name = |claims| identity("7".into(), &claims, "email", "groups").name;
        assert_eq!(name(json!({"email": "a@example.org", "email_verified": true})), "a@example.org");
        assert_eq!(name(json!({"email": "a@example.org", "email_verified": false})), "subject 7");
        assert_eq!(name(json!({"email": "a@example.org"})), "subject 7");
    }

    #[test]
    fn groups_are_found_under_a_path_a_dotted_name_or_alone() {
        let claims =
            json!({"realm_access": {"roles": ["a", 1, "b"]}, "https://example.org/groups": ["c"], "team": "d"});
        let groups = |claim| identity("7".into(), &claims, "email", claim).groups.join(" ");
        assert_eq!(
            ["realm_access.roles", "https://example.org/groups", "team", "none.x"].map(groups),
            ["a b", "c", "d", ""]
        );
    }
}
