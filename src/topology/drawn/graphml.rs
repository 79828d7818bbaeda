//! GraphML, as NetworkX and the Topology Zoo write it.

use roxmltree::Node;
use rustc_hash::FxHashMap;

use super::drawing::{Attributes, Drawing, Edge};
use crate::model::text::Document;
use crate::model::{Error, Result};

pub fn read(document: &Document) -> Result<Drawing> {
    let (path, text) = (document.path(), document.text().trim_start());
    let skipped = document.text()[..document.text().len() - text.len()].matches('\n').count();
    let xml = roxmltree::Document::parse(text)
        .map_err(|cause| Error::input(&cause).at_line(path, skipped + cause.pos().row as usize))?;
    let breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
    let line = |element: Node| skipped + 1 + breaks.partition_point(|&at| at < element.range().start);
    let all = |tag: &'static str| xml.descendants().filter(move |element| element.tag_name().name() == tag);
    let required = |element: Node, name: &str| {
        let missing = || Error::input(format!("this element has no `{name}`")).at_line(path, line(element));
        element.attribute(name).map(str::to_owned).ok_or_else(missing)
    };

    let (mut names, mut defaults) = (FxHashMap::default(), [Attributes::new(), Attributes::new()]);
    for key in all("key") {
        let id = required(key, "id")?;
        let name = key.attribute("attr.name").unwrap_or(&id).to_lowercase();
        let default = key.children().find(|child| child.tag_name().name() == "default").and_then(|it| it.text());
        for (owner, defaults) in ["node", "edge"].into_iter().zip(&mut defaults) {
            let applies = key.attribute("for").is_none_or(|wanted| wanted == owner || wanted == "all");
            defaults.extend(default.filter(|_| applies).map(|value| (name.clone(), value.to_owned())));
        }
        names.insert(id, name);
    }
    let attributes = |element: Node, defaults: &Attributes| {
        let own = element
            .children()
            .filter_map(|data| Some((names.get(data.attribute("key")?)?.clone(), data.text()?.to_owned())));
        defaults.clone().into_iter().chain(own).collect::<Attributes>()
    };

    let mut drawing = Drawing::default();
    for node in all("node") {
        drawing.node(&required(node, "id")?, &attributes(node, &defaults[0]));
    }
    for edge in all("edge") {
        let end = |name| {
            let id = required(edge, name)?;
            drawing.position(&id).ok_or_else(|| Error::unknown("node", &id, []).at_line(path, line(edge)))
        };
        let by_default = edge.parent().and_then(|graph| graph.attribute("edgedefault")) == Some("directed");
        let is_directed = edge.attribute("directed").map_or(by_default, |directed| directed == "true");
        let (ends, attributes) = ([end("source")?, end("target")?], attributes(edge, &defaults[1]));
        drawing.edges.push(Edge { ends, is_directed, attributes, line: line(edge) });
    }
    Ok(drawing)
}
