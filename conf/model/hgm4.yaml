defaults: [hgm, _self_]
name: hgm4
order: 4
