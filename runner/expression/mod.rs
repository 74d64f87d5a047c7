//! CEL expressions, and the `${{ … }}` interpolation built on them.

mod program;
mod scope;
mod template;
mod text;

pub use program::{EvalError, Expression};
pub use scope::Scope;
pub use template::Template;
pub use text::{Pattern, Piece, Text, Texts, into_text};
