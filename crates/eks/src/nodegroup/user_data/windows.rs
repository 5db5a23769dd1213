//! The PowerShell of Windows nodes. Its variables are eksctl's, because users' commands rely on them.

use super::boot::{Boot, Identity, Join, Joiner};

const OPENING: &str = "<powershell>\n";
const CLOSING: &str = "\n</powershell>";
const SCRIPT: &str =
    r#"[string]$EKSBootstrapScriptFile = "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1""#;
const CALL: &str = "\n& $EKSBootstrapScriptFile -EKSClusterName ";
const FIRST_VARIABLE: &str = "\n[string]$EKSClusterName = ";
const LAST_VARIABLE: &str = "\n$KubeletExtraArgsMap = ";

pub(super) fn write(boot: &Boot, join: &Join, identity: &Identity) -> String {
    if boot.joiner == Joiner::Eks {
        return boot
            .before
            .first()
            .map(|commands| format!("{OPENING}{commands}{CLOSING}"))
            .unwrap_or_default();
    }
    let mut flags = vec![
        ("node-labels", identity.label_list()),
        ("register-with-taints", identity.taint_list()),
    ];
    flags.extend(boot.max_pods.map(|pods| ("max-pods", pods.to_string())));
    let kubelet: Vec<String> =
        flags.iter().map(|(name, value)| format!("--{name}={value}")).collect();
    // The checks leave no quote or dollar sign in any of these.
    let settings = [
        ("EKSClusterName", join.cluster.as_str()),
        ("APIServerEndpoint", &join.server),
        ("Base64ClusterCA", &join.authority),
        ("ServiceCIDR", &join.service_cidr),
        ("DNSClusterIP", boot.dns(join)),
        ("ContainerRuntime", "containerd"),
        ("KubeletExtraArgs", &kubelet.join(" ")),
    ];
    let mut lines = vec![SCRIPT.to_owned()];
    lines.extend(boot.before.clone());
    if let Some(command) = &boot.instead {
        let table: Vec<String> =
            flags.iter().map(|(name, value)| format!("'{name}' = '{value}'")).collect();
        lines.extend(settings.map(|(name, value)| format!("[string]${name} = '{value}'")));
        lines
            .extend([format!("$KubeletExtraArgsMap = @{{{}}}", table.join("; ")), command.clone()]);
    } else {
        let arguments = settings.map(|(name, value)| format!(" -{name} \"{value}\"")).concat();
        lines.push(format!("& $EKSBootstrapScriptFile{arguments} *>&1"));
    }
    format!("{OPENING}{}{CLOSING}", lines.join("\n"))
}

/// What stands before, in and after the variables that precede a user's own way of joining. A
/// user's commands may set any of them too, so only the whole block counts.
fn variables_in(body: &str) -> Option<(&str, &str, &str)> {
    body.match_indices(LAST_VARIABLE).find_map(|(end, _)| {
        let (before, variables) = body[..end].split_at(body[..end].rfind(FIRST_VARIABLE)?);
        let is_block = variables.lines().skip(1).all(|line| line.starts_with("[string]$"))
            && variables.contains("\n[string]$KubeletExtraArgs = '--node-labels=");
        is_block.then_some((before, variables, body[end + 1..].split_once('\n')?.1))
    })
}

pub(super) fn read(text: &str, boot: &mut Boot) -> Option<Identity> {
    let body = text.strip_prefix(OPENING)?.strip_suffix(CLOSING)?;
    if boot.joiner == Joiner::Eks {
        boot.before = vec![body.to_owned()];
        return Some(Identity::default());
    }
    let body = body.strip_prefix(SCRIPT)?;
    let (before, settings) = match variables_in(body) {
        Some((before, variables, command)) => {
            boot.instead = Some(command.to_owned());
            (before, variables)
        }
        None => body.split_at(body.rfind(CALL)?),
    };
    boot.before = vec![before.strip_prefix('\n').unwrap_or(before).to_owned()];
    let setting = |name: &str| settings.split_once(name)?.1.split(['"', '\'']).nth(1);
    let flags = setting("KubeletExtraArgs")?.split(' ');
    boot.dns = setting("DNSClusterIP").map(str::to_owned);
    boot.max_pods = flags.clone().find_map(|flag| flag.strip_prefix("--max-pods=")?.parse().ok());
    Some(Identity::from_flags(flags))
}
