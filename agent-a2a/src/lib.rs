//! An A2A client that delegates only to approved agents, and a server.
