//! What an update means for the values that other stacks take from it.

use keelctl_plan::Outputs;

use super::forecast::Forecast;
use super::sources::{ExportRisk, Sources};
use crate::evaluate::{entries, exports, text_of};
use crate::external_value::{ExternalValue, Location};
use crate::nested::parent_of;

impl Forecast<'_> {
    /// Tells the stacks that are planned later which outputs and stored parameters are known already.
    pub(super) fn offer(&self, outputs: &Outputs, region: &str, sources: &mut Sources) {
        let stack = self.stack.name();
        for (key, output) in entries(&self.after["Outputs"]).filter(|(it, _)| !it.contains('/')) {
            let reading = Location::Output { stack: stack.to_owned(), key: key.clone() };
            let reading = reading.in_region(region);
            // YAML may have respelt a number or a boolean, which CloudFormation takes as written.
            let is_as_written =
                |text: &&str| text.parse::<f64>().is_err() && text.parse::<bool>().is_err();
            if let Some(value) = outputs.get(key).filter(|_| self.keeps_output(key)) {
                sources.staying.insert(reading.clone());
                sources.foreseen.insert(reading, value.clone());
            } else if let Some(text) = output["Value"].as_str().filter(is_as_written)
                && self.changes_output(key, outputs.get(key).map(String::as_str))
            {
                sources.foreseen.insert(reading, text.to_owned());
            }
        }
        for (path, resource) in entries(&self.after["Resources"]) {
            if resource["Type"] == "AWS::SSM::Parameter" && self.keeps_attribute(path, "Value") {
                let name = text_of(&resource["Properties"]["Name"]).map(Location::Parameter);
                sources
                    .staying
                    .extend(name.map(|it: Location| -> ExternalValue { it.in_region(region) }));
            }
        }
    }

    /// The exports that the update may not leave as they are. The stack's own that the template
    /// drops are refused before it is planned.
    pub(super) fn export_risks(&self, outputs: &Outputs) -> Vec<ExportRisk> {
        let (deployed, wanted) = (exports(&self.seen.before), exports(&self.seen.after));
        let mut risks = Vec::new();
        for (path, output) in entries(&self.seen.after["Outputs"]) {
            let name = text_of(&output["Export"]["Name"]).filter(|it| deployed.contains(it));
            if let Some(name) = name.filter(|_| !self.keeps_output(path)) {
                let had_it = self.seen.before["Outputs"][path]["Export"]["Name"] == *name;
                let old = outputs.get(path).map(String::as_str);
                risks.push(ExportRisk {
                    is_certain: had_it && self.changes_output(path, old),
                    name,
                });
            }
        }
        for (path, output) in entries(&self.seen.before["Outputs"]).filter(|it| it.0.contains('/'))
        {
            let (parent, name) = (parent_of(path), text_of(&output["Export"]["Name"]));
            // A nested stack's own name is not known here, and neither are the names built from it.
            let Some(name) = name.filter(|it| !wanted.contains(it) && !it.contains('…')) else {
                continue;
            };
            let is_read = self.seen.nested.get(parent).is_some_and(|it| it["Transform"].is_null());
            let is_dropped =
                self.seen.after["Outputs"][path]["Export"]["Name"].as_object().is_none();
            risks.push(ExportRisk { name, is_certain: is_read && is_dropped });
        }
        risks.retain(|it| !it.name.contains('…'));
        risks
    }
}
