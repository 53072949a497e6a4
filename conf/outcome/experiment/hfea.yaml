# @package _global_
# The UK register of 2017-18: fresh IVF treatments with the patient's own eggs, and what is known beforehand.
target: Live birth occurrence
# Not sperm source, partner age or treatment type: they partly tell whether any egg was inseminated.
features:
  - Patient age at treatment
  - Total number of previous IVF cycles
  - Total number of previous DI cycles
  - Total number of previous pregnancies - IVF and DI
  - Total number of previous live births - IVF or DI
  - Causes of infertility - tubal disease
  - Causes of infertility - ovulatory disorder
  - Causes of infertility - male factor
  - Causes of infertility - patient unexplained
  - Causes of infertility - endometriosis
  - Patient ethnicity
table:
  missing: [999]
  # The register leaves these empty for a patient who has had none.
  blank:
    - Total number of previous pregnancies - IVF and DI = 0
    - Total number of previous live births - IVF or DI = 0
  filters:
    - Main reason for producing embroys storing eggs = Treatment - IVF # as the register spells it
    - Fresh cycle = 1
    - Egg source = Patient
    - Patient age at treatment != missing
