//! Rules, which register themselves where they are declared.

/// A kind of mistake. Users see its name in findings and may list it under `allow:`.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Rule {
    pub name: &'static str,
    /// What it finds and why that matters, for the reference and `oc-upi explain`.
    pub summary: &'static str,
    /// The path of the declaring module, such as `oc_upi::validate::cluster::bond`.
    pub module_path: &'static str,
}

/// The registry entry that [`rules`] submits for each rule.
pub(crate) struct RuleRegistration(pub &'static Rule);

inventory::collect!(RuleRegistration);

impl Rule {
    /// Whether the rule is declared in `module`, such as `validate::cluster`, or in a descendant.
    pub(crate) fn is_declared_in(&self, module: &str) -> bool {
        let mut segments = self.module_path.split("::").skip(1);
        module.split("::").all(|expected| segments.next() == Some(expected))
    }
}

/// Every rule of the program, sorted by name.
pub(crate) fn list_rules() -> Vec<&'static Rule> {
    let mut rules: Vec<_> =
        inventory::iter::<RuleRegistration>.into_iter().map(|entry| entry.0).collect();
    rules.sort_by_key(|rule| rule.name);
    rules
}

/// Declares rules and registers them for [`list_rules`].
macro_rules! rules {
    ($($rule:ident = $name:literal: $summary:literal;)+) => {
        $(
            pub(crate) static $rule: $crate::base::diagnostics::Rule = $crate::base::diagnostics::Rule {
                name: $name,
                summary: $summary,
                module_path: module_path!(),
            };
            inventory::submit!($crate::base::diagnostics::RuleRegistration(&$rule));
        )+
    };
}
pub(crate) use rules;
