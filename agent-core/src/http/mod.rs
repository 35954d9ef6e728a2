//! The HTTP plumbing that webhooks, models and remote agents share.
