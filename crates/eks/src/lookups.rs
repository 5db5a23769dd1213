//! Which of the names in the files AWS is asked about.

/// Whether a name, or a text that holds names, is final. Every check that looks up a role, policy,
/// key, release, security group, load balancer or add-on's values passes over one that is not.
pub fn can_look_up(text: &str) -> bool {
    let is_for_cloudformation = ["${AWS::", "{{resolve:"].iter().any(|mark| text.contains(mark));
    !is_for_cloudformation && !keelctl_manifest::is_unknown(text)
}
