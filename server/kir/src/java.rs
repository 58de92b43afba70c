//! The class through which Java calls a launcher. It has one dialect, so its code is text.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// The lines of its Javadoc.
    pub about: Vec<String>,
    /// A field's declaration or a method's head, without a semicolon.
    pub head: String,
    pub body: Option<Vec<String>>,
}

impl Member {
    pub fn declared(head: impl Into<String>) -> Member {
        Member { head: head.into(), ..Member::default() }
    }

    pub fn method(head: impl Into<String>, body: Vec<String>) -> Member {
        Member { body: Some(body), ..Member::declared(head) }
    }

    pub fn about(mut self, text: impl Into<String>) -> Member {
        self.about.push(text.into());
        self
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Class {
    pub package: Option<String>,
    pub about: Vec<String>,
    pub name: String,
    pub members: Vec<Member>,
}
