//! A refusal, as AWS would word it.

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq)]
pub struct ApiError {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
}

impl ApiError {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        ApiError { status: 400, code, message: message.into() }
    }

    pub fn validation(message: impl Into<String>) -> Self {
        Self::new("ValidationError", message)
    }

    pub fn unknown_action(action: &str) -> Self {
        Self::new("InvalidAction", format!("The sandbox does not implement the action {action}"))
    }

    pub fn status(self, status: u16) -> Self {
        ApiError { status, ..self }
    }
}

/// Returns an [`ApiError`] with a code and a formatted message. A status other than 400 goes first.
macro_rules! refuse {
    ($status:literal $code:literal, $($message:tt)+) => {
        return Err($crate::error::ApiError::new($code, format!($($message)+)).status($status))
    };
    ($code:literal, $($message:tt)+) => {
        return Err($crate::error::ApiError::new($code, format!($($message)+)))
    };
}

/// Returns a `ValidationError`, the code of nearly all that CloudFormation refuses.
macro_rules! invalid {
    ($($message:tt)+) => {
        return Err($crate::error::ApiError::validation(format!($($message)+)))
    };
}

pub(crate) use {invalid, refuse};
