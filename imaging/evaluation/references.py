"""The papers that methods.md cites, each under the words that cite it in a sentence."""

REFERENCES = {
    "Akiba et al., 2019": "Akiba T, Sano S, Yanase T, Ohta T, Koyama M. Optuna: a next-generation "
    "hyperparameter optimization framework. KDD 2019.",
    "Bland and Altman, 1986": "Bland JM, Altman DG. Statistical methods for assessing agreement between two "
    "methods of clinical measurement. Lancet 1986;1(8476):307–310.",
    "Breiman, 2001": "Breiman L. Random forests. Machine Learning 2001;45(1):5–32.",
    "Chen and Guestrin, 2016": "Chen T, Guestrin C. XGBoost: a scalable tree boosting system. "
    "KDD 2016:785–794.",
    "Clopper and Pearson, 1934": "Clopper CJ, Pearson ES. The use of confidence or fiducial limits "
    "illustrated in the case of the binomial. Biometrika 1934;26(4):404–413.",
    "Collins et al., 2024": "Collins GS, Moons KGM, Dhiman P, et al. TRIPOD+AI statement: updated guidance "
    "for reporting clinical prediction models that use regression or machine learning methods. "
    "BMJ 2024;385:e078378.",
    "Dice, 1945": "Dice LR. Measures of the amount of ecologic association between species. "
    "Ecology 1945;26:297–302.",
    "Games and Howell, 1976": "Games PA, Howell JF. Pairwise multiple comparison procedures with unequal n's "
    "and/or variances: a Monte Carlo study. Journal of Educational Statistics 1976;1(2):113–125.",
    "Gardner and Schoolcraft, 1999": "Gardner DK, Schoolcraft WB. In vitro culture of human blastocysts. In: "
    "Jansen R, Mortimer D, editors. Towards reproductive certainty. Carnforth: Parthenon; 1999:378–388.",
    "Guo et al., 2017": "Guo C, Pleiss G, Sun Y, Weinberger KQ. On calibration of modern neural networks. "
    "ICML 2017, PMLR 70:1321–1330.",
    "He et al., 2016": "He K, Zhang X, Ren S, Sun J. Deep residual learning for image recognition. "
    "CVPR 2016:770–778.",
    "Holm, 1979": "Holm S. A simple sequentially rejective multiple test procedure. "
    "Scandinavian Journal of Statistics 1979;6(2):65–70.",
    "Korn and Graubard, 1998": "Korn EL, Graubard BI. Confidence intervals for proportions with small "
    "expected number of positive counts estimated from survey data. Survey Methodology 1998;24(2):193–201.",
    "Kumar et al., 2022": "Kumar A, Raghunathan A, Jones R, Ma T, Liang P. Fine-tuning can distort "
    "pretrained features and underperform out-of-distribution. ICLR 2022. arXiv:2202.10054.",
    "Leahy et al., 2021": "Leahy BD, Racowsky C, Needleman D. Inferring simple but precise quantitative "
    "models of human oocyte and early embryo development. Journal of the Royal Society Interface 2021. "
    "doi:10.1098/rsif.2021.0475.",
    "Lei et al., 2018": "Lei J, G'Sell M, Rinaldo A, Tibshirani RJ, Wasserman L. Distribution-free "
    "predictive inference for regression. JASA 2018;113(523):1094–1111.",
    "Liu and Nocedal, 1989": "Liu DC, Nocedal J. On the limited memory BFGS method for large scale "
    "optimization. Mathematical Programming 1989;45:503–528.",
    "Loshchilov and Hutter, 2019": "Loshchilov I, Hutter F. Decoupled weight decay regularization. "
    "ICLR 2019. arXiv:1711.05101.",
    "Oquab et al., 2024": "Oquab M, et al. DINOv2: learning robust visual features without supervision. "
    "Transactions on Machine Learning Research 2024.",
    "Ronneberger et al., 2015": "Ronneberger O, Fischer P, Brox T. U-Net: convolutional networks for "
    "biomedical image segmentation. MICCAI 2015, LNCS 9351:234–241.",
    "Shrout and Fleiss, 1979": "Shrout PE, Fleiss JL. Intraclass correlations: uses in assessing rater "
    "reliability. Psychological Bulletin 1979;86(2):420–428.",
    "Smilkov et al., 2017": "Smilkov D, Thorat N, Kim B, Viégas F, Wattenberg M. SmoothGrad: removing noise "
    "by adding noise. arXiv:1706.03825, 2017.",
    "van der Maaten and Hinton, 2008": "van der Maaten L, Hinton G. Visualizing data using t-SNE. "
    "Journal of Machine Learning Research 2008;9:2579–2605.",
    "Varma and Simon, 2006": "Varma S, Simon R. Bias in error estimation when using cross-validation for "
    "model selection. BMC Bioinformatics 2006;7:91.",
    "Vickers and Elkin, 2006": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating "
    "prediction models. Medical Decision Making 2006;26(6):565–574.",
}
