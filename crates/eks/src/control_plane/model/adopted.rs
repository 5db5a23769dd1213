//! The model of a cluster that has no template to read it from.

use std::collections::BTreeSet;

use super::cluster::{ClusterModel, ClusterRoles, CreateOnly, RoleSource};
use crate::ControlPlane;
use crate::marks::users_own;
use crate::network::layout::ExportedSubnet;
use crate::network::model::{Security, Slots};
use crate::network::{Layout, Link, VpcExports, VpcModel, ipv4_net};

impl ClusterModel {
    /// The cluster as EKS has it. All that it stands on is someone else's.
    pub fn of_live(live: &ControlPlane, layout: &Layout) -> Self {
        let ids = layout.given.clone().unwrap_or_default();
        let links = |subnets: &[ExportedSubnet]| {
            subnets.iter().filter_map(|it| it.id.clone().map(Link::Given)).collect()
        };
        let vpc = VpcModel {
            exports: VpcExports {
                vpc: Link::Given(ids.vpc),
                public: links(&layout.public),
                private: links(&layout.private),
            },
            own: None,
            security: Security {
                control_plane: Link::Given(ids.control_plane_group),
                shared: Link::Given(ids.shared_group),
                joins_groups: false,
                extra: Slots::default(),
                extra_ipv6: Slots::default(),
            },
            is_fully_private: false,
            endpoints: Default::default(),
            remote: None,
        };
        Self {
            name: live.name.clone(),
            partition: layout.partition,
            version: live.version,
            vpc,
            roles: ClusterRoles {
                service: RoleSource::Given(live.role_arn.clone().unwrap_or_default()),
                service_policies: Vec::new(),
                tags_sessions: false,
                auto_mode_nodes: None,
                fargate: None,
            },
            remote_identity: None,
            create_only: CreateOnly {
                ip_family: Some(live.ip_family),
                service_cidr: live.service_cidr.as_deref().and_then(ipv4_net),
                // EKS does not tell.
                creator_is_admin: None,
                key_arn: live.key_arn.clone(),
            },
            settings: live.settings.clone(),
            tags: users_own(&live.tags).unwrap_or_default(),
            default_addons: Vec::new(),
            choices: BTreeSet::new(),
            mirrored: BTreeSet::new(),
        }
    }
}
