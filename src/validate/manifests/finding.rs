//! A finding together with the object that it is about.

use crate::base::diagnostics::Finding;
use crate::model::kubernetes::object::{KubernetesObject, ObjectId, ObjectOrigin};

pub(crate) struct LintFinding {
    /// `None` for a finding about a file.
    pub object: Option<ObjectSummary>,
    pub finding: Finding,
}

#[derive(Clone, Default)]
pub(crate) struct ObjectSummary {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl LintFinding {
    /// Also maps the finding's location to the user's source file.
    pub(super) fn from_object(object: &KubernetesObject, finding: Finding) -> Self {
        let mut summary = ObjectSummary {
            group: object.group().to_owned(),
            version: object.version().to_owned(),
            kind: object.kind().to_owned(),
            namespace: object.namespace().to_owned(),
            name: object.name().to_owned(),
        };
        let location = object.origin.map_location(finding.location);
        // A short secret is recognized only as a separate word, which it is not in `NAMESPACE/NAME`.
        if matches!(object.origin, ObjectOrigin::Template(..)) {
            summary.namespace = location.mask_message(&summary.namespace);
            summary.name = location.mask_message(&summary.name);
        }
        Self { object: Some(summary), finding: Finding { location, ..finding } }
    }

    /// The finding, with the object's identity before its message.
    pub(crate) fn into_finding(self) -> Finding {
        let typed_object =
            self.object.filter(|object| !object.kind.is_empty() && !object.version.is_empty());
        let Some(object) = typed_object else { return self.finding };
        let id = ObjectId::new(&object.group, &object.kind, &object.namespace, &object.name);
        Finding { message: format!("{id}: {}", self.finding.message), ..self.finding }
    }
}

impl From<Finding> for LintFinding {
    fn from(finding: Finding) -> Self {
        Self { object: None, finding }
    }
}
