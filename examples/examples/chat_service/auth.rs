//! Whom a bearer token stands for. A real service would verify a JWT.

use agent_core::Identity;
use axum::extract::FromRequestParts;
use axum::http::{StatusCode, header::AUTHORIZATION, request::Parts};

/// A customer.
pub(crate) struct User(pub(crate) Identity);

/// Somebody who may approve refunds for one tenant's customers.
pub(crate) struct Staff {
    pub(crate) tenant: &'static str,
    pub(crate) name: &'static str,
}

fn token(request: &Parts) -> Option<&[u8]> {
    request.headers.get(AUTHORIZATION)?.as_bytes().strip_prefix(b"Bearer ")
}

impl<S: Sync> FromRequestParts<S> for User {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        match token(request) {
            Some(b"ana-token") => Ok(Self(Identity::new("acme", "ana"))),
            Some(b"bo-token") => Ok(Self(Identity::new("globex", "bo"))),
            _ => Err(StatusCode::UNAUTHORIZED),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for Staff {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, StatusCode> {
        match token(request) {
            Some(b"sam-token") => Ok(Self { tenant: "acme", name: "sam" }),
            _ => Err(StatusCode::UNAUTHORIZED),
        }
    }
}
