defaults: [sm, _self_]
name: sm_balanced
balanced: true
