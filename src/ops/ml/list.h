#ifndef TZ_OPS_ML_LIST_H
#define TZ_OPS_ML_LIST_H

// clang-format off
#define TZ_ML_OPS(X) \
    X(array_feature_extractor) X(binarizer) X(cast_map) X(category_mapper) X(dict_vectorizer) \
    X(feature_vectorizer) X(forest) X(imputer) X(label_encoder) X(linear_classifier) \
    X(linear_regressor) X(lookup) X(map_values) X(normalizer) X(one_hot_encoder) \
    X(pairwise_vote) X(probit) X(scaler) X(svm_classifier) X(svm_regressor) X(tree_ensemble) \
    X(tree_ensemble_classifier) X(tree_ensemble_regressor) X(zip_map)
// clang-format on

#endif
