//! Turns a folder of Markdown files into running agents.
