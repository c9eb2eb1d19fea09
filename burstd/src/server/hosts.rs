//! The routes by which a login node or a file server joins.

use axum::Router;

use super::App;

pub fn routes() -> Router<App> {
    Router::new()
}
