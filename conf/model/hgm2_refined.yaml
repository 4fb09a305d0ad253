defaults: [hgm2, _self_]
name: hgm2_refined
refinements: 8
