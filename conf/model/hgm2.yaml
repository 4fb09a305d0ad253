defaults: [hgm, _self_]
name: hgm2
order: 2
