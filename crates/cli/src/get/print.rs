//! The table of `muster get`.

use muster_model::listing::ServerList;

use crate::output::table;

/// Empty without servers, as in kubectl.
pub(super) fn describe(list: &ServerList) -> String {
    let mut rows = Vec::new();
    for page in &list.clusters {
        // Its policies may lead to several namespaces, which can have servers of one name.
        let has_twin = list.clusters.iter().filter(|it| it.cluster == page.cluster).count() > 1;
        let cluster =
            if has_twin { format!("{}/{}", page.cluster, page.namespace) } else { page.cluster.clone() };
        for it in &page.servers {
            let ports = Vec::from_iter(it.ports.iter().map(|port| port.port.to_string())).join(",");
            let cells = [&cluster, &it.name, &it.state, &it.address, &ports, &it.fleet, &it.node];
            rows.push(cells.map(|cell| if cell.is_empty() { "-".into() } else { cell.clone() }));
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    table(["CLUSTER", "NAME", "STATE", "ADDRESS", "PORT", "FLEET", "NODE"], rows)
}
