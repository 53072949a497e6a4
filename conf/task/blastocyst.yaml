# @package _global_
# The classes of Thirumalaraju et al. (2021).
defaults:
  - flat
task:
  name: blastocyst
  hierarchy:
    non-blastocyst: ["1", "2"]
    blastocyst: ["3", "4", "5"]
  meanings:
    "1": degenerate or arrested
    "2": morula
    "3": early blastocyst
    "4": blastocyst below freezing quality
    "5": blastocyst of freezing quality
  positive: blastocyst
  critical: "5"
  ordinal: true
  # A grade is put in capitals and loses its spaces. The first pattern that matches all of it wins.
  grades:
    "1": 'D'
    "2": 'M(-?[AB][+-]?)?'
    "3": '1[+-]?([A-D][+-]?){0,2}'
    "4": '2[+-]?([A-D][+-]?){0,2}|[3-6][+-]?(C[+-]?C|D[+-]?[A-D]|[A-D][+-]?D)[+-]?'
    "5": '[3-6][+-]?([A-C][+-]?){2}'
